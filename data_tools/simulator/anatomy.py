"""A healthy brain's uptake and its regions, from the ICBM152 tissue maps that nilearn installs.

The regions are drawn from MNI coordinates and not from the atlas that analyses use: a method that
measured the very regions that the simulator changes would know the answer.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from nibabel import Nifti1Image
from scipy import ndimage

from data_tools.scan.filters import blur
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
CORTICAL = (
    "sensorimotor",
    "medial frontal",
    "lateral frontal",
    "occipital",
    "parietal",
    "temporal",
    "other",
)
REGIONS = DEEP + CORTICAL

# Grey matter is not equally active everywhere. With these factors, each region's ratio to the
# cortex at PET resolution lies among those of three real FDG templates.
_GREY_LEVELS = {
    "putamen": 1.38,
    "caudate": 0.69,
    "thalamus": 0.87,
    "midbrain": 0.79,
    "pons": 0.49,
    "cerebellum": 0.67,
    "sensorimotor": 1.22,
    "medial frontal": 0.96,
    "lateral frontal": 1.16,
    "occipital": 1.15,
    "parietal": 1.15,
    "temporal": 0.81,
    "other": 0.83,
}
_LEVEL_SMOOTHING_SIGMA_MM = 3.0


@dataclass(frozen=True)
class Anatomy:
    """A healthy brain on a grid. Each array is ``[x, y, z]``."""

    uptake: np.ndarray
    """Not blurred; white matter is 1."""
    region: np.ndarray
    """An index into `REGIONS` for every voxel."""
    brain: np.ndarray
    """Whether a voxel holds brain tissue."""

    def mask(self, *names: str) -> np.ndarray:
        """Select the brain tissue in the named regions, or all of it if none is named."""
        indices = [REGIONS.index(name) for name in names or REGIONS]
        return np.isin(self.region, indices) & self.brain


@cache
def anatomy_on(grid: Grid) -> Anatomy:
    """Draw the built-in anatomy on a grid in MNI space."""
    from nilearn import datasets  # Slow to import, so it waits until a scan is wanted.

    grey = GREY_TO_WHITE_UPTAKE * _tissue_on(grid, datasets.load_mni152_gm_template())
    white = _tissue_on(grid, datasets.load_mni152_wm_template())
    region = _regions(grid)
    levels = np.array([_GREY_LEVELS[name] for name in REGIONS], np.float32)
    level = blur(levels[region], _LEVEL_SMOOTHING_SIGMA_MM / grid.voxel_mm)
    return Anatomy(uptake=level * grey + white, region=region, brain=grey + white > 0.5)


def _tissue_on(grid: Grid, tissue: Nifti1Image) -> np.ndarray:
    """Average a 1 mm tissue map about each voxel of the grid."""
    width = 2 * int(grid.voxel_mm // 2) + 1
    averaged = ndimage.uniform_filter(tissue.get_fdata(dtype="f4"), size=width)
    grid_to_tissue = np.linalg.inv(tissue.affine) @ grid.voxel_to_world
    return ndimage.affine_transform(averaged, grid_to_tissue, output_shape=grid.shape, order=1)


def _regions(grid: Grid) -> np.ndarray:
    """Give each voxel the index of the first of `REGIONS` that holds it."""
    x, y, z = np.broadcast_arrays(*grid.axes_mm())
    lateral = np.abs(x)
    inside = {
        name: ((lateral - cx) / rx) ** 2 + ((y - cy) / ry) ** 2 + ((z - cz) / rz) ** 2 <= 1
        for name, ((cx, cy, cz), (rx, ry, rz)) in _DEEP_REGIONS.items()
    }
    # The central sulcus runs forwards as it descends from the vertex.
    before_central_sulcus_mm = y - (-30 + 0.45 * (70 - z))
    frontal = (before_central_sulcus_mm > 0) & ((z > 20) | ((y > 18) & (z > -18)))
    posterior = ((before_central_sulcus_mm < 0) & (z > 22)) | (y < -62)
    below_parieto_occipital_sulcus = z < -40 - y
    below_sylvian_fissure = (z < -3 - 0.58 * y) & (y < 26)
    outside_insula = (lateral > 42) | ((lateral > 20) & (z < -12))
    above_tentorium = (y > -32) | (z > -28)
    inside |= {
        "sensorimotor": (np.abs(before_central_sulcus_mm) <= 13) & (z > 22),
        "medial frontal": frontal & (lateral < 16),
        "lateral frontal": frontal,
        "occipital": posterior & below_parieto_occipital_sulcus,
        "parietal": posterior,
        "temporal": below_sylvian_fissure & outside_insula & above_tentorium,
    }
    indices = [REGIONS.index(name) for name in inside]
    return np.select(list(inside.values()), indices, default=REGIONS.index("other"))
