"""Finding the head in a scan, and reducing it to what a registration needs."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from nibabel.affines import apply_affine, from_matvec
from scipy import fft, ndimage

from data_tools.scan.filters import filter_axes, gaussian_matrix, smooth
from data_tools.scan.resampling import resample
from data_tools.scan.space.template import TEMPLATE_GRID, on_grid, uptake_of
from data_tools.scan.volume import Volume, grid_covering

COARSE_PASSES = 4
"""Of `smooth`, for the first stage of a fit."""

_SIGMA_MM = 2.0
"""With this, an ordinary scan is about as smooth as the built-in template."""
_HALF_BOX_MM = np.array([115.0, 130.0, 115.0])
_BRIGHT_ML = 500
"""The brightest so many millilitres of a head are grey matter, whatever else is in view."""
_HOTTEST = 1.8
"""Tumours and the like are capped at this many times the grey matter, lest they steer the fit."""
_SEARCH_GRID = TEMPLATE_GRID.with_voxel_size(10.0)


@dataclass(frozen=True)
class Head:
    """A part of a scan in voxels of about 4 mm, along the scan's own axes."""

    uptake: np.ndarray
    """Smoothed and capped. Grey matter is about 1."""
    has_data: np.ndarray
    """The share of each voxel that was neither zero nor NaN."""
    voxel_to_world: np.ndarray

    @classmethod
    def around(cls, scan: Volume, centre_mm: np.ndarray) -> Self:
        """Cut out as much as a head can fill."""
        centre = apply_affine(np.linalg.inv(scan.voxel_to_world), centre_mm)
        half = _HALF_BOX_MM / scan.voxel_mm
        part = scan.cropped(centre - half, centre + half)
        uptake = shrunk(part)
        has_data = shrunk(Volume((part.voxels != 0).astype(np.float32), part.voxel_to_world))
        voxel_ml = uptake.voxel_mm.prod() / 1000
        rank = min(round(_BRIGHT_ML / voxel_ml), uptake.voxels.size // 4)
        level = np.partition(uptake.voxels, -rank - 1, axis=None)[-rank - 1]
        if level <= 0:
            level = np.abs(uptake.voxels).max() or 1
        return cls(
            (uptake.voxels / level).clip(0, _HOTTEST), has_data.voxels, uptake.voxel_to_world
        )

    @cached_property
    def coarse_uptake(self) -> np.ndarray:
        return smooth(self.uptake, COARSE_PASSES)

    @property
    def bright_centre_mm(self) -> np.ndarray:
        """The centre of what is about as bright as a brain."""
        bright = self.uptake >= self.uptake.max().clip(max=0.6)
        return apply_affine(self.voxel_to_world, ndimage.center_of_mass(bright))


def shrunk(volume: Volume) -> Volume:
    """Smooth and sample a volume so that voxels of about 4 mm fill the same field of view."""
    shape = np.array(volume.voxels.shape)
    counts = np.ceil(shape * volume.voxel_mm / TEMPLATE_GRID.voxel_mm).astype(int)
    sigmas = np.maximum(_SIGMA_MM / volume.voxel_mm, 0.4)
    matrices = [gaussian_matrix(*axis) for axis in zip(shape, sigmas, counts, strict=True)]
    voxels = filter_axes(volume.voxels.T, matrices[::-1]).T  # scans are stored with x fastest
    steps = shape / counts
    return Volume(voxels, volume.voxel_to_world @ from_matvec(np.diag(steps), (steps - 1) / 2))


def find_brain(scan: Volume) -> np.ndarray:
    """Return the place in mm where the template's box correlates best with a scan of any extent."""
    grid = grid_covering(scan.box_mm[0], scan.box_mm[1], _SEARCH_GRID.voxel_mm)
    body = resample(scan, grid).clip(0).astype(float)
    pattern = smooth(np.pad(on_grid(uptake_of(None), _SEARCH_GRID), 2)).astype(float)
    pattern -= pattern.mean()
    shape = [fft.next_fast_len(a + b, True) for a, b in zip(grid.shape, pattern.shape, strict=True)]

    def correlate(window: np.ndarray, voxels: np.ndarray) -> np.ndarray:
        spectrum = fft.rfftn(voxels, shape) * fft.rfftn(window[::-1, ::-1, ::-1], shape)
        return fft.irfftn(spectrum, shape)

    box = np.ones(pattern.shape)
    spread = correlate(box, body**2) - correlate(box, body) ** 2 / box.size
    score = correlate(pattern, body) / np.sqrt(spread + 1e-4 * spread.max() + np.finfo(float).tiny)
    last_corner = np.unravel_index(score.argmax(), score.shape)
    return apply_affine(grid.voxel_to_world, last_corner - np.subtract(pattern.shape, 1) / 2)
