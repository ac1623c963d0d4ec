"""Bringing a volume onto a grid through its affine, averaging where the grid is coarser."""

import numpy as np
from scipy import ndimage

from data_tools.scan.filters import NEGLIGIBLE_VOXELS, averaging_matrix
from data_tools.scan.grid import Grid
from data_tools.scan.volume import Volume, box_of


def resample(volume: Volume, grid: Grid, *, reach_mm: float = 0.0) -> np.ndarray:
    """Return float32 ``[x, y, z]`` on ``grid``, zero outside the volume.

    Voxels are sliced, averaged or interpolated linearly. Unless the volume is oblique to the grid,
    its outermost voxels are taken to go on for ``reach_mm``.
    """
    grid_to_voxel = np.linalg.solve(volume.voxel_to_world, grid.voxel_to_world)
    steps = np.diag(grid_to_voxel)[:3]
    shear = np.abs(grid_to_voxel[:3, :3] - np.diag(steps)) @ grid.shape
    if shear.max() > NEGLIGIBLE_VOXELS or steps.min() <= 0:
        return _resample_oblique(volume, grid)
    starts = grid_to_voxel[:3, 3]
    return _resample_axes(volume.voxels, starts, steps, grid.shape, reach_mm / volume.voxel_mm)


def _resample_axes(
    voxels: np.ndarray,
    starts: np.ndarray,
    steps: np.ndarray,
    shape: tuple[int, ...],
    reaches: np.ndarray,
) -> np.ndarray:
    for axis in (2, 1, 0):
        size, start, step, count = voxels.shape[axis], starts[axis], steps[axis], shape[axis]
        first = round(start)
        is_slice = abs(start - first) + abs(step - 1) * count < NEGLIGIBLE_VOXELS
        along = np.moveaxis(voxels, axis, 0)
        if is_slice and 0 <= first <= size - count:
            along = along[first : first + count]
        else:
            weights = averaging_matrix(size, start, step, count, reaches[axis])
            # In these orders the products run over a Fortran-ordered volume without copying it.
            if axis == 0:
                along = (voxels.T @ weights.T).T
            elif axis == 1:
                along = (weights @ voxels.T).transpose(1, 2, 0)
            else:
                along = (weights @ voxels.T.transpose(1, 0, 2)).transpose(1, 2, 0)
        voxels = np.moveaxis(along, 0, axis)
    return voxels


def _resample_oblique(volume: Volume, grid: Grid) -> np.ndarray:
    # First cut out the part that the grid needs, averaged along its own axes to the grid's size.
    grid_to_voxel = np.linalg.solve(volume.voxel_to_world, grid.voxel_to_world)
    steps = np.maximum(grid.voxel_mm / volume.voxel_mm, 1)
    steps[steps < 1.3] = 1
    low, high = box_of(grid.shape, grid_to_voxel) + np.outer([-3, 3], steps)
    low, high = np.floor(low).clip(0), np.minimum(np.ceil(high), volume.voxels.shape)
    if (high <= low).any():
        return np.zeros(grid.shape, np.float32)
    counts = np.ceil((high - low) / steps).astype(int)
    steps = (high - low) / counts
    part_to_voxel = np.diag([*steps, 1])
    part_to_voxel[:3, 3] = low + (steps - 1) / 2
    part = _resample_axes(volume.voxels, part_to_voxel[:3, 3], steps, tuple(counts), np.zeros(3))
    grid_to_part = np.linalg.solve(part_to_voxel, grid_to_voxel)
    return ndimage.affine_transform(
        part, grid_to_part, output_shape=grid.shape, order=1, mode="grid-constant"
    )
