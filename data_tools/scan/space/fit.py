"""The result of a registration, and distances between such results."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from nibabel.affines import apply_affine

from data_tools.scan.space.template import TEMPLATE_GRID, solid_brain

USUAL_SIZE = 0.93
"""Most brains are smaller than MNI's."""


@dataclass(frozen=True)
class Fit:
    """An affine map from MNI space to a scan's world, in mm, and how well it fits."""

    mni_to_scan: np.ndarray
    explained: float
    """The share of the scan's variance, in and around the brain, that the fit accounts for."""
    used: float = 1.0
    """The share of the brain that the fit rests on."""

    @property
    def is_head_sized(self) -> bool:
        """Whether the map is one that a real head could need. A mirrored one never is."""
        linear = self.mni_to_scan[:3, :3]
        stretches = np.linalg.svd(linear, compute_uv=False)
        return bool(np.linalg.det(linear) > 0 and stretches.min() > 0.6 and stretches.max() < 1.35)

    @property
    def turn_degrees(self) -> float:
        """The angle of the rotation that is nearest to the map."""
        left, _, right = np.linalg.svd(self.mni_to_scan[:3, :3])
        return float(np.degrees(np.arccos(np.clip((np.trace(left @ right) - 1) / 2, -1, 1))))

    @property
    def is_upright(self) -> bool:
        """Whether the head lies roughly as the header's orientation says."""
        return self.turn_degrees < 70


def displacement_mm(mni_to_mni: np.ndarray) -> float:
    """Return how far an affine map moves the brain's voxels, on average."""
    moves = (mni_to_mni - np.eye(4)) @ _brain_points()
    return float(np.linalg.norm(moves, axis=0).mean())


@cache
def _brain_points() -> np.ndarray:
    return positions(lattice(3) & (solid_brain() > 0.5))


def lattice(spacing: int) -> np.ndarray:
    """Choose every ``spacing``-th voxel along each axis, and those midway between them."""
    i, j, k = np.indices(TEMPLATE_GRID.shape) % spacing
    return (i == j) & (j == k) & (2 * i % spacing == 0)


def positions(chosen: np.ndarray) -> np.ndarray:
    """Return ``[4, points]``: homogeneous MNI coordinates."""
    points_mm = apply_affine(TEMPLATE_GRID.voxel_to_world, np.argwhere(chosen))
    return np.vstack([points_mm.T, np.ones(len(points_mm))])
