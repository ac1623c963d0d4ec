"""What is measured in each scan, patient's or control's, before the two are compared."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self
from zipfile import BadZipFile

import numpy as np

from data_tools.base.findings import refusal
from data_tools.base.output import atomic
from data_tools.norms.surface import surface_peaks
from data_tools.norms.uptake import (
    Reference,
    brain_mean,
    log_uptake,
    reference_level,
    regional_uptake,
)
from data_tools.scan.filters import blur
from data_tools.scan.grid import MNI_GRID
from data_tools.scan.settings import PREPROCESSING_VERSION, Preprocessing
from data_tools.scan.space.template import brain_mask

PREPROCESSING = Preprocessing(
    modality="fdg", grid=MNI_GRID, intensity="global_mean", version=PREPROCESSING_VERSION
)
MEASUREMENT_VERSION = 1
"""Raise this when `Measurement.of` changes its results, so that no older one is reused."""
SMOOTHING_FWHM_MM = 8.0

_SIGMA_VOXELS = SMOOTHING_FWHM_MM / np.sqrt(8 * np.log(2)) / MNI_GRID.voxel_mm


@dataclass(frozen=True)
class Measurement:
    """Uptake relative to the whole-brain mean."""

    regions: np.ndarray
    points: np.ndarray
    """After smoothing: the voxels of the brain mask in C order, and then the `surface_peaks`."""

    @classmethod
    def of(cls, volume: np.ndarray) -> Self:
        """Measure ``[x, y, z]`` on the MNI grid."""
        mask = brain_mask(MNI_GRID)
        smoothed = blur(volume * mask, _SIGMA_VOXELS) / brain_mean(volume, MNI_GRID)
        points = np.concatenate([smoothed[mask], surface_peaks(smoothed, MNI_GRID)])
        return cls(regional_uptake(volume, MNI_GRID), points)

    def uptake(self, reference: Reference) -> np.ndarray:
        """Return each region's uptake as a ratio to the reference's."""
        return self.regions / reference_level(self.regions, reference)

    def log_points(self, reference: Reference) -> np.ndarray:
        """Return the logarithm of each point's ratio to the reference."""
        return log_uptake(self.points / reference_level(self.regions, reference))

    @classmethod
    def read(cls, path: Path) -> Self:
        """Read a prepared control. Raises `RefusalError` if it is missing or damaged."""
        try:
            with path.open("rb") as file, np.load(file) as arrays:
                return cls(arrays["regions"], arrays["points"])
        except (OSError, EOFError, ValueError, KeyError, BadZipFile) as error:
            raise refusal(
                path,
                "This prepared control is missing or damaged.",
                "Give the controls' sheet or folder of scans as --controls, to prepare it again.",
            ) from error

    def write(self, path: Path) -> None:
        """Save the measurement as an ``.npz`` file."""
        with atomic(path) as partial, partial.open("wb") as file:
            np.savez(file, regions=self.regions, points=self.points)


def split_points(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Part one value for each point into a volume, zero outside the brain, and the surface's."""
    mask = brain_mask(MNI_GRID)
    count = np.count_nonzero(mask)
    volume = np.zeros(MNI_GRID.shape, np.float32)
    volume[mask] = values[:count]
    return volume, values[count:]
