"""Smooth random fields, and the misregistration that is made of them."""

import numpy as np
from scipy.spatial.transform import Rotation

from data_tools.scan.filters import filter_axes
from data_tools.scan.grid import Grid

_FIELD_SPACING_MM = 20.0
_SLAB_VOXELS = 32_768
"""So many are interpolated at a time, which keeps the intermediate arrays in the CPU's cache."""


def smooth_field(grid: Grid, rng: np.random.Generator) -> np.ndarray:
    """Draw a field of unit variance that changes over about 20 mm."""
    bases = [_field_basis(size, grid.voxel_mm) for size in grid.shape]
    weights = rng.standard_normal([basis.shape[1] for basis in bases], np.float32)
    return filter_axes(weights, bases)


def _field_basis(size: int, voxel_mm: float) -> np.ndarray:
    """Lay Gaussian bumps along one axis, ``[voxel, bump]``, each row of unit length."""
    position = np.arange(size) * voxel_mm / _FIELD_SPACING_MM
    distance = position[:, None] - np.arange(-1, position[-1] + 2)
    # Tails are cut because their products would be denormal numbers, which are slow.
    bumps = np.exp(-(distance**2)) * (np.abs(distance) < 4)
    return (bumps / np.linalg.norm(bumps, axis=1, keepdims=True)).astype(np.float32)


def misregister(
    volume: np.ndarray, grid: Grid, warp_mm: float, rng: np.random.Generator
) -> np.ndarray:
    """Move a volume as registration leaves it: by 1 mm, 1 degree, 1% and a warp, on each axis.

    The sizes are standard deviations.
    """
    rotation = Rotation.from_rotvec(rng.normal(0, 1.0, 3), degrees=True).as_matrix()
    linear = rotation * rng.normal(1, 0.01, 3)
    x, y, z = grid.axes_mm()
    coordinates = []
    for (per_x, per_y, per_z), origin_mm in zip(linear, grid.origin_mm, strict=True):
        source_mm = np.float32(warp_mm) * smooth_field(grid, rng)
        source_mm += (per_x * x + rng.normal(0, 1.0) - origin_mm).astype(np.float32)
        source_mm += (per_y * y + per_z * z).astype(np.float32)
        coordinates.append(source_mm / grid.voxel_mm)
    return interpolate(volume, coordinates)


def interpolate(volume: np.ndarray, coordinates: list[np.ndarray]) -> np.ndarray:
    """Sample a volume trilinearly at voxel coordinates, taking its outermost voxels to go on.

    This is `scipy.ndimage.map_coordinates` with ``order=1, mode="nearest"``, in less time.
    """
    padded = np.pad(volume.astype(np.float32, order="C"), (0, 1))
    points = [np.clip(c, 0, size - 1) for c, size in zip(coordinates, volume.shape, strict=True)]
    slabs = points[0].size // _SLAB_VOXELS + 1
    parts = zip(*(np.array_split(axis.ravel(), slabs) for axis in points), strict=True)
    values = np.concatenate([_trilinear(padded, *part) for part in parts])
    return values.reshape(coordinates[0].shape)


def _trilinear(padded: np.ndarray, x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
    voxels = padded.ravel()
    step_y = padded.shape[2]
    step_x = padded.shape[1] * step_y
    low_x, low_y, low_z = np.floor(x), np.floor(y), np.floor(z)
    corner = low_x.astype(np.intp) * step_x + (low_y * step_y + low_z).astype(np.intp)

    offsets = [dx + dy + dz for dx in (0, step_x) for dy in (0, step_y) for dz in (0, 1)]
    values = [voxels[offset:].take(corner) for offset in offsets]
    for fraction in (z - low_z, y - low_y, x - low_x):
        neighbours = zip(values[::2], values[1::2], strict=True)
        values = [low + fraction * (high - low) for low, high in neighbours]
    return values[0]
