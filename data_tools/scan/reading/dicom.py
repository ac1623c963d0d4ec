"""DICOM series, by way of dcm2niix."""

import json
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from data_tools.base.findings import refusal
from data_tools.scan.reading.files import files_of
from data_tools.scan.reading.header import MAX_VOXELS

MAX_DICOM_BYTES = 8 * MAX_VOXELS

# dcm2niix warns of these and still writes a volume, whose geometry is then wrong or guessed.
_FAULTS = {
    "interslice distance varies": "Its slices are unevenly spaced, so some are missing.",
    "missing images": "Some of its slices are missing.",
    "unable to determine spatial orientation": "It has no orientation, so left and right are "
    "unknown.",
    "bogus spatial matrix": "It has no valid orientation, so left and right are unknown.",
}


@contextmanager
def converted(scan: Path) -> Iterator[Path]:
    """A temporary NIfTI file of the only series in ``scan``, or of its only PET series.

    ``scan`` is a folder, or a single file that holds a whole volume.
    """
    files = files_of(scan)
    if not files:
        raise refusal(scan, "This folder holds no DICOM files.", "Give the scan's own file.")
    if (size := sum(file.stat().st_size for file in files)) > MAX_DICOM_BYTES:
        raise refusal(
            scan,
            f"It holds {size:,} bytes of DICOM; the limit is {MAX_DICOM_BYTES:,}.",
            "Give the folder of the one PET series.",
        )
    with TemporaryDirectory(prefix="dpnn-dicom-") as temporary:
        log = _run_dcm2niix(files, Path(temporary))
        nifti, series = _choose_series(scan, Path(temporary), log)
        # Each series' warnings come before the line that names its file.
        warnings = log.partition(f"{nifti.with_suffix('')} (")[0].rpartition("Convert ")[0]
        warnings = warnings.rpartition("Convert ")[2].lower()
        for sign, problem in _FAULTS.items():
            if sign in warnings:
                raise refusal(scan, problem, f"Export the whole series ({series}) again.")
        yield nifti


def _run_dcm2niix(files: list[Path], out: Path) -> str:
    """Through links, so that it sees just these files, whatever their names and depth."""
    import dcm2niix

    links = out / "links"
    links.mkdir()
    for number, file in enumerate(files):
        (links / f"{number}.dcm").symlink_to(file.resolve())
    options = ["-g", "i", "-z", "n", "-b", "y", "-f", "series%s_", "-o", str(out), str(links)]
    return subprocess.run(
        [dcm2niix.bin, *options],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
        check=False,
    ).stdout


def _choose_series(scan: Path, out: Path, log: str) -> tuple[Path, str]:
    described = {
        sidecar.with_suffix(".nii"): json.loads(sidecar.read_text("utf-8", "replace"), strict=False)
        for sidecar in sorted(out.glob("*.json"))
        if sidecar.with_suffix(".nii").exists()
    }
    if not described:
        complaints = [line for line in log.splitlines() if line.startswith(("Error", "Warning"))]
        raise refusal(
            scan,
            f"dcm2niix found no readable image series in it. {' '.join(complaints[-1:])}".strip(),
            "Export the reconstructed PET series again.",
        )
    pet = {nifti: tags for nifti, tags in described.items() if tags.get("Modality") == "PT"}
    names = {
        nifti: f"{tags.get('Modality')} {tags.get('SeriesDescription', '')}".strip()
        for nifti, tags in (pet or described).items()
    }
    if len(names) > 1:
        raise refusal(
            scan,
            f"It holds {len(names)} series ({'; '.join(list(names.values())[:5])}), and one is "
            "expected.",
            "Put each series in a folder of its own, and give the attenuation-corrected PET's.",
        )
    return names.popitem()
