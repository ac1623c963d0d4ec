"""Where people are scanned: the built-in scanners, or a centre made from a real FDG image."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from data_tools.scan.grid import Grid
from data_tools.scan.preprocess import preprocess
from data_tools.scan.settings import PREPROCESSING_VERSION, Preprocessing


@dataclass(frozen=True)
class Scanner:
    """A scanner's resolution and noise, and the name of its site in the sheet."""

    site: str
    blur_fwhm_mm: float
    """On a real template, this is added to the blur that the template has."""
    noise: float
    """Standard deviation in grey matter after blurring, as a fraction of its uptake."""


SCANNERS = (
    Scanner("A", blur_fwhm_mm=6.5, noise=0.04),
    Scanner("B", blur_fwhm_mm=8.0, noise=0.03),
)


@dataclass(frozen=True)
class Centre:
    """A real FDG image that stands for a hospital."""

    code: str
    """Six hexadecimal digits, from the image's voxel values."""
    uptake: np.ndarray
    """``[x, y, z]`` in MNI space, with the scalp and whatever else the image shows."""
    scanner: Scanner


def read_centre(template: Path, grid: Grid) -> Centre:
    """Bring a real FDG image onto a grid in MNI space. Raises `RefusalError` as for any scan.

    The voxel values alone fix the code and the scanner, so a renamed copy is the same centre.
    """
    settings = Preprocessing(
        modality="fdg", grid=grid, intensity="global_mean", version=PREPROCESSING_VERSION
    )
    scan = preprocess(template, settings)
    code = scan.voxels_sha256[:6]
    rng = np.random.default_rng(int(code, 16))
    scanner = Scanner(
        f"centre-{code}", blur_fwhm_mm=rng.uniform(3, 6), noise=rng.uniform(0.03, 0.05)
    )
    return Centre(code, np.maximum(scan.unmasked, 0), scanner)
