"""The grid that a cohort's scans will share."""

import math

import numpy as np

from data_tools.base.findings import Finding, refusal
from data_tools.scan.grid import MNI_GRID
from data_tools.scan.settings import PREPROCESSING_VERSION, Preprocessing
from data_tools.scan.volume import grid_covering
from data_tools.settings import DataSettings

MAX_GRID_VOXELS = 256**3

_WIDEST_UNION = 1.5
"""Boxes whose union is more than this many times the largest of them share no space."""
_FEW_VOXELS = 8


def choose_space(
    settings: DataSettings, boxes_mm: list[np.ndarray]
) -> tuple[Preprocessing, list[Finding]]:
    """Choose MNI's grid for FDG, and otherwise the smallest that covers every ``[2, 3]`` box."""
    findings, centred = [], False
    if settings.modality == "fdg":
        grid = MNI_GRID.with_voxel_size(settings.voxel_mm)
    else:
        lows, highs = np.stack(boxes_mm, axis=1)
        low, high, largest = lows.min(axis=0), highs.max(axis=0), (highs - lows).max(axis=0)
        centred = bool((high - low > _WIDEST_UNION * largest).any())
        if centred:
            low, high = -largest / 2, largest / 2
            findings.append(
                Finding(
                    "The grid",
                    "The scans' headers put them far apart, so each was centred on the grid.",
                    "If they should share one space, look for a wrong origin.",
                    "advice",
                )
            )
        grid = grid_covering(low, high, settings.voxel_mm)
    size = f"At {grid.voxel_mm:g} mm the grid has {' x '.join(map(str, grid.shape))} voxels"
    if math.prod(grid.shape) > MAX_GRID_VOXELS:
        raise refusal(
            "data.voxel_mm", f"{size}; the limit is {MAX_GRID_VOXELS:,}.", "Choose larger voxels."
        )
    if min(grid.shape) < _FEW_VOXELS:
        problem = f"{size}, which keeps little detail."
        findings.append(Finding("data.voxel_mm", problem, "Choose smaller voxels.", "advice"))
    preprocessing = Preprocessing(
        modality=settings.modality,
        grid=grid,
        intensity=settings.intensity,
        centred=centred,
        version=PREPROCESSING_VERSION,
    )
    return preprocessing, findings
