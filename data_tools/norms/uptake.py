"""A scan's uptake in each region, relative to a reference."""

from functools import cache
from typing import Literal

import numpy as np

from data_tools.scan.grid import Grid
from data_tools.scan.regions import regional_means, regions
from data_tools.scan.space.template import brain_mask

Reference = Literal["global", "pons", "cerebellum"]

REFERENCE_NAMES: dict[Reference, str] = {
    "global": "whole-brain mean",
    "pons": "pons",
    "cerebellum": "cerebellar cortex",
}

_LEAST_UPTAKE = 0.01


def brain_mean(volume: np.ndarray, grid: Grid) -> float:
    """Return the mean of ``[x, y, z]`` within the brain mask."""
    return float(volume[brain_mask(grid)].mean(dtype=np.float64))


def regional_uptake(volume: np.ndarray, grid: Grid, reference: Reference = "global") -> np.ndarray:
    """Return ``[regions]``: the uptake of a volume in MNI space, as a ratio to the reference's.

    Only voxels within the brain mask count, so it does not matter whether the rest was set to zero.
    """
    means = regional_means(volume * brain_mask(grid), grid) / _share_in_brain(grid)
    uptake = means.astype(np.float64) / brain_mean(volume, grid)
    return uptake / reference_level(uptake, reference)


def reference_level(global_uptake: np.ndarray, reference: Reference) -> float:
    """Return the reference's uptake, given the regions' relative to the whole-brain mean."""
    if reference == "global":
        return 1.0
    level = global_uptake[[region.name == reference for region in regions()]].mean()
    return max(float(level), _LEAST_UPTAKE)


def log_uptake(uptake: np.ndarray) -> np.ndarray:
    """Return the logarithm, on which norms are fitted, since people differ by factors."""
    return np.log(np.maximum(uptake, _LEAST_UPTAKE))


@cache
def _share_in_brain(grid: Grid) -> np.ndarray:
    return regional_means(brain_mask(grid).astype(np.float32), grid)
