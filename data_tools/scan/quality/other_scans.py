"""Recognising scans that the FDG template does not fit, so that a refusal can name them."""

import numpy as np

from data_tools.base.schema import PackedArray
from data_tools.scan.filters import smooth
from data_tools.scan.grid import MNI_GRID
from data_tools.scan.intensity import global_mean, scale_intensity
from data_tools.scan.quality.scores import score
from data_tools.scan.settings import Template
from data_tools.scan.space.head import shrunk
from data_tools.scan.space.placement import bring_into_mni
from data_tools.scan.space.template import TEMPLATE_GRID, tissue
from data_tools.scan.volume import Volume


def is_ct(scan: Volume) -> bool:
    """Return whether much of a scan has the Hounsfield value of air."""
    return bool(np.mean(np.abs(scan.voxels + 1000) < 50) > 0.1)


def is_striatal(scan: Volume) -> bool:
    """Return whether a scan is brightest in a small patch that is shaped like both striata."""
    small = shrunk(scan)
    voxels = smooth(small.voxels)
    background, peak = global_mean(voxels), voxels.max()
    if not 0 < 1.5 * background < peak:
        return False
    hot = np.argwhere(voxels > background + 0.4 * (peak - background))
    from_peak = hot - np.unravel_index(voxels.argmax(), voxels.shape)
    from_peak_mm = from_peak @ small.voxel_to_world[:3, :3].T
    patch_mm = from_peak_mm[np.linalg.norm(from_peak_mm, axis=1) < 75]
    across, along, upwards = patch_mm.std(axis=0)
    is_small = len(patch_mm) * small.voxel_mm.prod() / 1000 < 100
    return bool(is_small and 12 < across < 30 and max(along, upwards) < 0.75 * across)


def is_t1_mri(scan: Volume) -> bool:
    """Register a scan to T1 contrast, which fits where the FDG template finds no brain in MRI."""
    contrast = scale_intensity(smooth(0.7 * tissue().grey + tissue().white), "global_mean")
    template = Template(origin="user", uptake=PackedArray.pack(contrast))
    registered = bring_into_mni(scan, MNI_GRID, template)
    scores = score(registered.on(TEMPLATE_GRID))
    is_whole = registered.fit.is_head_sized and registered.coverage > 0.9
    return is_whole and scores["likeness"] < -0.2 and scores["white_to_cortex"] > 1
