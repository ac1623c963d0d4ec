"""The gate for generic data, which has no anatomy to go by.

A scan is smoothed onto a lattice of some 8,000 cells and turned into z-scores against the cohort.
What a modest change of gain, background or blur would explain is removed, and so is the pattern of
its class. What is left is measured twice: over the whole scan, and in its worst region.
"""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar, Self

import numpy as np
import tensorflow as tf
from scipy import ndimage

from data_tools.base.privacy import MIN_SUBJECTS_PER_GROUP, MIN_SUBJECTS_PER_VOXEL
from data_tools.scan.filters import filter_axes, gaussian_matrix
from data_tools.scan.grid import Grid
from serving.card import UNFAMILIAR
from serving.export.gates.interface import Gate, Sample, held_out_distances, upper_limits

LATTICE_CELLS = 8000
REGION_FRACTION = 0.005
"""The worst region is this share of the cells."""
MISS_RATE = 0.004
"""The share of ordinary scans that each of the two limits may flag."""
SCANNER_MARGIN = 1.2
"""Room above the limits for a scanner that the cohort did not include."""


@dataclass(frozen=True)
class VoxelGate(Gate):
    REASONS: ClassVar = (
        f"{UNFAMILIAR} overall. Check its alignment and orientation, and that it is the same kind "
        "of scan.",
        "One region of the scan is unlike the training cohort. Look for a lesion, an artefact or a "
        "misalignment.",
    )

    centre: np.ndarray
    """``[cells]``."""
    spread: np.ndarray
    """``[cells]``: the standard deviation, with a floor."""
    forgiven: np.ndarray
    """``[classes, 4, cells]``: the z-scores of the largest forgiven changes."""
    forgiven_inverse: np.ndarray
    """``[classes, cells, 4]``: fits those changes to z-scores by least squares."""

    @staticmethod
    def features(volumes: tf.Tensor, grid: Grid) -> tf.Tensor:
        cells = filter_axes(volumes, _lattice_matrices(grid), tf)
        return tf.reshape(cells, [-1, math.prod(cells.shape[1:])])

    @classmethod
    def fit(cls, patients: Sample, others: Sample, grid: Grid) -> Self:
        estimate = partial(cls._estimate, grid=grid, classes=patients.labels.max() + 1)
        limits = SCANNER_MARGIN * upper_limits(held_out_distances(patients, estimate), MISS_RATE)
        return replace(estimate(patients.by_person()), limits=limits.astype(np.float32))

    @classmethod
    def _estimate(cls, people: Sample, grid: Grid, classes: int) -> Self:
        cells = _without_extremes(people.features).astype(float)
        centre, variance = cells.mean(axis=0), cells.var(axis=0)
        floor = max(0.5 * variance.mean(), 1e-8 * np.abs(cells).max() ** 2) or 1e-8
        spread = np.sqrt(variance + floor)
        lattice = centre.reshape([len(matrix) for matrix in _lattice_matrices(grid)])
        # Each change is bounded: with no gain and all background, a uniform volume would pass.
        # Blur by a variance v adds v / 2 times the Laplacian.
        of_scanners = [
            0.2 * centre,
            np.full_like(centre, 0.1 * np.abs(centre).max()),
            0.25 * ndimage.laplace(lattice, mode="nearest").ravel(),
        ]
        forgiven = np.zeros((classes, 4, len(centre)))
        forgiven[:, :3] = of_scanners / spread
        for label in range(classes):
            members = people.features[people.labels == label]
            if len(members) >= MIN_SUBJECTS_PER_GROUP:
                pattern = _without_extremes(members).mean(axis=0) - centre
                forgiven[label, 3] = 3 * pattern / spread
        arrays = centre, spread, forgiven, np.linalg.pinv(forgiven, rtol=1e-4)
        return cls(*(array.astype(np.float32) for array in arrays))

    def distances(self, features: tf.Tensor, classes: tf.Tensor) -> tf.Tensor:
        """Give the root mean square z-score ``[batch, (overall, in the worst region)]``."""
        z_scores = ((features - self.centre) / self.spread)[:, None]
        amounts = tf.clip_by_value(z_scores @ tf.gather(self.forgiven_inverse, classes), -1, 1)
        squares = tf.square(z_scores - amounts @ tf.gather(self.forgiven, classes))[:, 0]
        region_cells = math.ceil(REGION_FRACTION * self.centre.size)
        worst = tf.math.top_k(squares, region_cells, sorted=False).values
        return tf.sqrt(tf.stack([tf.reduce_mean(squares, 1), tf.reduce_mean(worst, 1)], axis=1))


def _lattice_matrices(grid: Grid) -> list[np.ndarray]:
    """Give Gaussian weights about evenly spaced cells, 1.5 cells wide at half height."""
    step = max((math.prod(grid.shape) / LATTICE_CELLS) ** (1 / 3), 1.0)
    sigma = 1.5 * step / math.sqrt(8 * math.log(2))
    return [gaussian_matrix(size, sigma, max(round(size / step), 1)) for size in grid.shape]


def _without_extremes(cells: np.ndarray) -> np.ndarray:
    """Winsorise each cell, so that a lesion that only one or two people have leaves no trace."""
    rank = min(MIN_SUBJECTS_PER_VOXEL - 1, (len(cells) - 1) // 2)
    ordered = np.sort(cells, axis=0)
    return cells.clip(ordered[rank], ordered[-1 - rank])
