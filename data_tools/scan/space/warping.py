"""Affine resampling whose blur does not depend on the pose.

Linear interpolation blurs most midway between voxels and not at all upon them, so the sharpness
of a registered scan would depend on how the head lay. Here an affine map is split into three
passes, each of which shifts and stretches the lines along one axis by evaluating their Fourier
series. As matrix products, these are several times as fast as cubic splines.
"""

import numpy as np
from nibabel.affines import voxel_sizes
from nibabel.orientations import apply_orientation, inv_ornt_aff, io_orientation

from data_tools.scan.filters import averaging_matrix, filter_axes, smooth
from data_tools.scan.grid import Grid
from data_tools.scan.space.head import shrunk
from data_tools.scan.volume import Volume, box_of

_PADDING = 12
"""Voxels over which the end of a line is led back to its start, to make it periodic."""
_ROLL_OFF = 0.3
"""The top share of the frequencies is faded out, so that sharp edges ring only briefly."""
_MARGIN_VOXELS = 4


def warp(scan: Volume, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """Interpolate a scan onto ``grid``, averaging where the grid is coarser.

    Returns
    -------
    values
        float32 ``[x, y, z]``, which has no meaning where there are no data.
    has_data
        Boolean ``[x, y, z]``: false beyond the scan, and where it is zero.
    """
    part = _needed_part(scan, grid)
    grid_to_voxel = np.linalg.solve(part.voxel_to_world, grid.voxel_to_world)
    has_data = part.voxels != 0
    voxels = part.voxels if has_data.all() else _bridge_zeros(part, has_data)
    return _interpolate(voxels, grid_to_voxel, grid), _look_up(has_data, grid_to_voxel, grid)


def _needed_part(volume: Volume, grid: Grid) -> Volume:
    """Return the part of a volume about a grid, its axes in the order nearest to the grid's."""
    axes = io_orientation(volume.voxel_to_world)
    voxel_to_world = volume.voxel_to_world @ inv_ornt_aff(axes, volume.voxels.shape)
    low, high = box_of(grid.shape, np.linalg.solve(voxel_to_world, grid.voxel_to_world))
    reordered = Volume(apply_orientation(volume.voxels, axes), voxel_to_world)
    return reordered.cropped(low - _MARGIN_VOXELS, high + 1 + _MARGIN_VOXELS)


def _bridge_zeros(part: Volume, has_data: np.ndarray) -> np.ndarray:
    """Carry the data on into the zeros, so that their edge neither dims them nor rings."""
    total = smooth(shrunk(part).voxels)
    share = smooth(shrunk(Volume(has_data.astype(np.float32), part.voxel_to_world)).voxels)
    matrices = [
        averaging_matrix(count, (count / size - 1) / 2, count / size, size, reach=1.0)
        for count, size in zip(share.shape, has_data.shape, strict=True)
    ]
    nearby = filter_axes((total / (share + 0.01)).T, matrices[::-1]).T
    return np.where(has_data, part.voxels, nearby)


def _look_up(chosen: np.ndarray, grid_to_voxel: np.ndarray, grid: Grid) -> np.ndarray:
    """Take the nearest voxel's truth value, or false beyond the volume."""
    padded = np.pad(chosen.T, 1)
    i, j, k = (np.arange(size, dtype=np.float32) for size in grid.shape)
    flat = np.zeros(grid.shape[::-1], np.int32)
    for row, size in zip(grid_to_voxel[2::-1].astype(np.float32), padded.shape, strict=True):
        position = (row[0] * i + row[1] * j[:, None] + row[3] + 1.5) + row[2] * k[:, None, None]
        flat *= size
        flat += position.clip(0, size - 1, out=position).astype(np.int32)
    return padded.take(flat).T


def _interpolate(voxels: np.ndarray, grid_to_voxel: np.ndarray, grid: Grid) -> np.ndarray:
    steps = 1 / voxel_sizes(np.linalg.inv(grid_to_voxel))
    lines = voxels.T
    for axis, others in enumerate([(2, 1), (0, 2), (1, 0)]):
        # After this pass, the axes up to this one are the grid's and the rest still the volume's.
        grid_to_mixed = np.vstack([np.eye(4)[: axis + 1], grid_to_voxel[axis + 1 :]])
        position = grid_to_voxel[axis] @ np.linalg.inv(grid_to_mixed)
        positions = position[3] + position[axis] * np.arange(grid.shape[axis])
        lines = _interpolate_lines(lines, positions, position[list(others)], steps[axis])
    return lines.T


def _interpolate_lines(
    lines: np.ndarray, positions: np.ndarray, shears: np.ndarray, step: float
) -> np.ndarray:
    """Return ``[n, i, j]``: each ``lines[i, j]`` at ``positions[n] + shears @ (i, j)``."""
    *counts, size = lines.shape
    period = size + _PADDING
    highest = np.pi * min(1, 2 / step)
    frequencies = np.arange(0, highest, 2 * np.pi / period)

    analysis = np.exp(-1j * np.outer(np.arange(period), frequencies))
    share_of_first = _fade(np.linspace(1, 0, _PADDING))
    analysis[0] += share_of_first @ analysis[size:]
    analysis[size - 1] += (1 - share_of_first) @ analysis[size:]
    spectra = (lines.reshape(-1, size) @ _as_pairs(analysis[:size])).view(np.complex64)

    spectra = spectra.reshape(*counts, -1)
    along_i, along_j = (
        np.exp(1j * shear * np.outer(np.arange(count), frequencies)).astype(np.complex64)
        for shear, count in zip(shears, counts, strict=True)
    )
    spectra *= along_i[:, None]
    spectra *= along_j

    window_voxels = np.sqrt(max(step**2 - 1, 0))  # a voxel is an average already
    response = np.sinc(frequencies * window_voxels / (2 * np.pi))
    response *= _fade((frequencies / highest - 1) / _ROLL_OFF + 1)
    response[1:] *= 2  # for the negative frequencies
    synthesis = np.exp(-1j * np.outer(positions, frequencies)) * response / period
    values = _as_pairs(synthesis) @ spectra.view(np.float32).reshape(-1, 2 * len(frequencies)).T
    return values.reshape(-1, *counts)


def _fade(progress: np.ndarray) -> np.ndarray:
    """Fall smoothly from 1 to 0 as ``progress`` goes from 0 to 1."""
    return (1 + np.cos(np.pi * progress.clip(0, 1))) / 2


def _as_pairs(matrix: np.ndarray) -> np.ndarray:
    """Give each complex column as a real and an imaginary one."""
    return matrix.astype(np.complex64).view(np.float32)
