"""Keeping the lower edge of a scan from passing for a dim cerebellum.

The model's grid ends within the cerebellum and the pons, and many a scanner's field of view ends
at about the same height. What it left out would be dark, and that looks like MSA.
"""

import math
from functools import cache

import numpy as np

from data_tools.scan.filters import smooth
from data_tools.scan.grid import Grid
from data_tools.scan.resampling import resample
from data_tools.scan.space.template import TEMPLATE_GRID, tissue, uptake_of
from data_tools.scan.volume import Volume

RIM_MM = 6.0
"""Interpolation, and smoothing by some 8 mm, dim what lies this close to a cut."""
_DEEPEST_MM = 24.0
"""A scan that is cut higher than this is refused for its coverage."""
_LEAST_CUT_SHARE = 0.2
"""Of the columns through the brain's core. Atrophy, or a tight mask, dims fewer by half."""
_BACKGROUND = 0.1
_SUDDEN_DROP = 0.9


@cache
def _template_on(grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """The built-in template's uptake, and the core: where its lowest slice is well in the brain."""
    uptake, brain = (
        resample(Volume(voxels, TEMPLATE_GRID.voxel_to_world), grid, reach_mm=grid.voxel_mm)
        for voxels in (uptake_of(None), smooth(tissue().brain))
    )
    return uptake + _BACKGROUND, brain[..., 0] > 0.8


def fill_cut_base(volume: np.ndarray, grid: Grid) -> tuple[np.ndarray, float]:
    """Carry each column of ``[x, y, z]`` on below a cut, changing as the template does there.

    So a dim cerebellum stays dim. The cut is the plane, perhaps tilted, at which the scan reaches
    half its level relative to the template. A scan without one is returned as it is.
    Also returns the cut's mean height above the grid's end, in mm.
    """
    template, core = _template_on(grid)
    slices = min(math.ceil(_DEEPEST_MM / grid.voxel_mm), grid.shape[2] - 1)
    relative = volume[core, : slices + 1] / template[core, : slices + 1]
    heights = (relative >= relative.max(axis=1, keepdims=True) / 2).argmax(axis=1)
    if np.count_nonzero(heights) <= _LEAST_CUT_SHARE * len(heights):
        return volume, 0.0
    places = np.stack([*np.indices(core.shape), np.ones(core.shape)], axis=-1)
    plane = np.linalg.lstsq(places[core][heights > 0], heights[heights > 0] - 0.5)[0]
    first_sound = places @ plane + RIM_MM / grid.voxel_mm
    filled = volume.copy()
    for z in reversed(range(slices)):
        expected = filled[..., z + 1] * template[..., z] / template[..., z + 1]
        np.copyto(filled[..., z], expected, where=z < first_sound)
    return filled, float(heights.mean()) * grid.voxel_mm


def lift_dim_rim(volume: np.ndarray, voxel_mm: float) -> np.ndarray:
    """In the lowest `RIM_MM` of ``[x, y, z]``, carry uptake on where it suddenly falls away.

    A scan that ends just below the grid comes out of registration with such a rim. A voxel is
    expected to follow the two above it, falling as they fall. PET is too smooth for a whole brain
    to drop well below that, so a scan that reaches lower is all but unchanged.
    """
    mended = volume.copy()
    for z in reversed(range(min(math.ceil(RIM_MM / voxel_mm), volume.shape[2] - 2))):
        here, above, higher = (mended[..., z + step] for step in range(3))
        expected = np.minimum(above, 2 * above - higher)
        np.copyto(here, expected, where=here < _SUDDEN_DROP * expected)
    return mended
