"""The class maps that may be shared, and their NIfTI files."""

import gzip
import re

import numpy as np

from data_tools.base.archives import Arrays
from data_tools.base.privacy import MIN_SUBJECTS_PER_GROUP
from data_tools.scan.volume import nifti_image
from dpnn_tf.study.maps import StudyMaps
from dpnn_tf.study.results import Study

_FILES = {
    "volume": ("mean", "mean scan"),
    "attribution": ("attribution", "attribution, log-odds per voxel"),
}


def shareable_means(study: Study, maps: StudyMaps) -> dict[str, Arrays]:
    """Keep, by class, the means of at least five people.

    In generic data such as lesion masks, that goes for each voxel too: where fewer people are
    non-zero, the mean would outline them.
    """
    shared = {}
    for label, saved in maps.classes.items():
        name, arrays = study.description.classes[label], dict(saved)
        scans = study.scored[study.scored["diagnosis"] == name]
        if scans["person"].nunique() < MIN_SUBJECTS_PER_GROUP:
            continue
        if scans.loc[scans["predicted"] == name, "person"].nunique() < MIN_SUBJECTS_PER_GROUP:
            arrays.pop("attribution", None)
        if study.description.modality == "generic":
            if "nonzero" not in arrays:  # Format 1 did not count.
                continue
            most_scans = scans["person"].value_counts().head(MIN_SUBJECTS_PER_GROUP - 1).sum()
            is_common = arrays["nonzero"] > most_scans
            arrays |= {kind: arrays[kind] * is_common for kind in _FILES if kind in arrays}
        shared[name] = arrays
    return shared


def map_files(study: Study, means: dict[str, Arrays]) -> dict[str, tuple[bytes, str]]:
    """Give each NIfTI file's name, with its contents and what it shows."""
    description, files = study.description, {}
    for name, arrays in means.items():
        # The number keeps apart the classes whose names differ only in what a file's cannot hold.
        stem = f"{description.classes.index(name) + 1}-" + re.sub(r"[^\w-]+", "_", name)[:40]
        for kind, (suffix, words) in _FILES.items():
            if kind in arrays:
                image = nifti_image(
                    arrays[kind].astype(np.float32),
                    description.grid,
                    in_mni=description.modality == "fdg",
                    description=words,
                )
                packed = gzip.compress(image.to_bytes(), compresslevel=1, mtime=0)
                files[f"map-{stem}-{suffix}.nii.gz"] = packed, f"{name}: {words}."
    return files
