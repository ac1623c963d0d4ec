"""A healthy brain's uptake and its regions, from the ICBM152 tissue maps that nilearn installs.

No permissively licensed atlas was to be had, so regions are drawn from MNI coordinates.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import ndimage

from data_tools.scan.grid import Grid

GREY_TO_WHITE_UPTAKE = 4.0

# Centre (right side) and semi-axes in mm. Where two overlap, the earlier one wins.
_DEEP_REGIONS = {
    "putamen": ((25, 2, 1), (8, 17, 11)),
    "caudate": ((12, 10, 10), (8, 15, 12)),
    "thalamus": ((10, -19, 7), (11, 15, 10)),
    "midbrain": ((0, -23, -11), (16, 13, 9)),
    "pons": ((0, -26, -33), (18, 14, 14)),
    "cerebellum": ((0, -62, -40), (56, 33, 27)),
}
DEEP = tuple(_DEEP_REGIONS)
CORTICAL = ("sensorimotor", "medial frontal", "lateral frontal", "parieto-occipital", "other")
REGIONS = DEEP + CORTICAL


@dataclass(frozen=True)
class Anatomy:
    uptake: np.ndarray
    """``[x, y, z]``, not blurred; white matter is 1."""
    region: np.ndarray
    """``[x, y, z]``, an index into `REGIONS` for every voxel."""

    def mask(self, *names: str) -> np.ndarray:
        """The brain tissue in the named regions, or all of it if none is named."""
        indices = [REGIONS.index(name) for name in names or REGIONS]
        return np.isin(self.region, indices) & (self.uptake > 0.5)


@cache
def anatomy_on(grid: Grid) -> Anatomy:
    return Anatomy(_uptake(grid), _regions(grid))


def _uptake(grid: Grid) -> np.ndarray:
    from nilearn import datasets  # Takes seconds to import.

    grey, white = datasets.load_mni152_gm_template(), datasets.load_mni152_wm_template()
    fine = GREY_TO_WHITE_UPTAKE * grey.get_fdata(dtype="f4") + white.get_fdata(dtype="f4")
    averaged = ndimage.uniform_filter(fine, size=2 * int(grid.voxel_mm // 2) + 1)
    grid_to_fine = np.linalg.inv(grey.affine) @ grid.voxel_to_world
    return ndimage.affine_transform(averaged, grid_to_fine, output_shape=grid.shape, order=1)


def _regions(grid: Grid) -> np.ndarray:
    x, y, z = np.broadcast_arrays(*grid.axes_mm())
    lateral = np.abs(x)
    inside = [
        ((lateral - cx) / rx) ** 2 + ((y - cy) / ry) ** 2 + ((z - cz) / rz) ** 2 <= 1
        for (cx, cy, cz), (rx, ry, rz) in _DEEP_REGIONS.values()
    ]
    # The central sulcus runs forwards as it descends from the vertex.
    before_central_sulcus_mm = y - (-30 + 0.45 * (70 - z))
    frontal = (before_central_sulcus_mm > 0) & ((z > 20) | ((y > 18) & (z > -18)))
    inside += [
        (np.abs(before_central_sulcus_mm) <= 13) & (z > 22),
        frontal & (lateral < 16),
        frontal,
        ((before_central_sulcus_mm < 0) & (z > 22)) | (y < -62),
    ]
    return np.select(inside, list(range(len(inside))), default=REGIONS.index("other"))
