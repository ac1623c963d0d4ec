"""Separable 3D filters, as one small matrix per axis. They serve NumPy and TensorFlow alike.

On a CPU, three matrix products are far faster than a 3D convolution.
"""

from collections.abc import Sequence
from functools import lru_cache
from types import ModuleType
from typing import Any

import numpy as np

NEGLIGIBLE_VOXELS = 1e-3
"""A shift or an overlap below this is rounding."""


def filter_axes(volumes: Any, matrices: Sequence[np.ndarray], library: ModuleType = np) -> Any:
    """Multiply the last three axes of ``[..., x, y, z]`` by a ``[new, old]`` matrix each.

    ``library`` is ``numpy`` for arrays and ``tensorflow`` for tensors, of which the first axis may
    be of unknown size.
    """
    along_x, along_y, along_z = matrices
    *leading, x, y, z = volumes.shape
    filtered = library.matmul(along_x, library.reshape(volumes, [-1, x, y * z]))
    filtered = library.matmul(along_y, library.reshape(filtered, [-1, y, z]))
    filtered = library.matmul(library.reshape(filtered, [-1, z]), along_z.T)
    leading = [-1 if size is None else size for size in leading]
    return library.reshape(filtered, [*leading, *map(len, matrices)])


@lru_cache(maxsize=64)
def averaging_matrix(
    size: int, start: float, step: float, count: int, reach: float = 0.0
) -> np.ndarray:
    """Return ``[count, size]``: each voxel's share of windows about ``start + step * i``.

    A window is a step wide, which averages, but at least a voxel, which interpolates linearly.
    The outermost voxels are taken to go on for ``reach`` voxels.
    """
    width = max(step, 1.0)
    edges = np.arange(size + 1) - 0.5
    edges[[0, -1]] += -reach, reach
    centres = start + step * np.arange(count)[:, None]
    overlap = np.diff(np.clip(edges, centres - width / 2, centres + width / 2))
    return np.where(overlap < NEGLIGIBLE_VOXELS, 0, overlap / width).astype(np.float32)


def gaussian_matrix(size: int, sigma_voxels: float, count: int | None = None) -> np.ndarray:
    """Return ``[count, size]``: Gaussian weights about evenly spaced centres, or every voxel.

    Each row sums to 1, at the edges too.
    """
    count = count or size
    centres = (np.arange(count) + 0.5) * size / count - 0.5
    distance = np.subtract.outer(centres, np.arange(size)) / sigma_voxels
    # Tails are cut because they would be denormal numbers, which are slow.
    weights = np.exp(-(distance**2) / 2) * (np.abs(distance) < 5)
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


def blur(volumes: Any, sigma_voxels: float, library: ModuleType = np) -> Any:
    """Smooth the last three axes with a Gaussian."""
    matrices = [gaussian_matrix(size, sigma_voxels) for size in volumes.shape[-3:]]
    return filter_axes(volumes, matrices, library)


def smooth(voxels: np.ndarray, passes: int = 1) -> np.ndarray:
    """Smooth by 1-2-1, repeating the edges. Each pass adds a variance of half a voxel squared."""
    return filter_axes(voxels, [_binomial_matrix(size, passes) for size in voxels.shape])


@lru_cache(maxsize=64)
def _binomial_matrix(size: int, passes: int) -> np.ndarray:
    one_pass = (np.eye(size, k=-1) + 2 * np.eye(size) + np.eye(size, k=1)) / 4
    one_pass[[0, -1], [0, -1]] += 0.25
    return np.linalg.matrix_power(one_pass, passes).astype(np.float32)
