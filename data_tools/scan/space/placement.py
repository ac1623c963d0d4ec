"""The one route by which every FDG scan reaches MNI space."""

from dataclasses import dataclass

import numpy as np

from data_tools.scan.grid import MNI_GRID, Grid
from data_tools.scan.resampling import resample
from data_tools.scan.settings import Template
from data_tools.scan.space.fit import Fit
from data_tools.scan.space.missing import complete
from data_tools.scan.space.registration import register
from data_tools.scan.space.template import uptake_of
from data_tools.scan.space.warping import warp
from data_tools.scan.volume import Volume


@dataclass(frozen=True)
class RegisteredScan:
    """A scan in MNI space, and the fit that took it there."""

    in_mni: Volume
    """With its gaps filled, in the file's units."""
    fit: Fit
    coverage: float
    """The share of the brain, within the model's box, that the scan showed."""

    def on(self, grid: Grid) -> np.ndarray:
        """Return ``[x, y, z]`` on a grid. Coarse grids overhang the box a little."""
        return resample(self.in_mni, grid, reach_mm=grid.voxel_mm)


def bring_into_mni(scan: Volume, grid: Grid, template: Template | None) -> RegisteredScan:
    """Register a scan and fill its gaps, in voxels of 2 mm or, if those are finer, the grid's."""
    if grid.voxel_mm >= MNI_GRID.voxel_mm:
        grid = MNI_GRID
    fit = register(scan, template)
    values, has_data = warp(scan.trimmed().moved(np.linalg.inv(fit.mni_to_scan)), grid)
    completed = complete(values, has_data, grid, uptake_of(template))
    return RegisteredScan(Volume(completed.volume, grid.voxel_to_world), fit, completed.coverage)
