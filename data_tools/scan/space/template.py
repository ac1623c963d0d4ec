"""Where things are in MNI space, and the images that scans are registered to.

``python -m data_tools.scan.space.template`` remakes ``tissue.npz``, which spares every run the
seconds that importing nilearn takes.
"""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from scipy import ndimage

from data_tools.base.schema import PackedArray
from data_tools.scan.filters import smooth
from data_tools.scan.grid import MNI_GRID, Grid
from data_tools.scan.intensity import scale_intensity
from data_tools.scan.resampling import resample
from data_tools.scan.settings import Template
from data_tools.scan.volume import Volume

TEMPLATE_GRID = MNI_GRID.with_voxel_size(4.0)

_TISSUE_FILE = Path(__file__).with_name("tissue.npz")
_GREY_TO_WHITE_UPTAKE = 4.0


@dataclass(frozen=True)
class Tissue:
    """The share of each voxel of `TEMPLATE_GRID`."""

    grey: np.ndarray
    white: np.ndarray

    @property
    def brain(self) -> np.ndarray:
        return self.grey + self.white


@cache
def tissue() -> Tissue:
    """Load the ICBM152 tissue maps."""
    with np.load(_TISSUE_FILE) as maps:
        return Tissue(**{name: maps[name] / np.float32(255) for name in maps})


@cache
def solid_brain() -> np.ndarray:
    """Return the share of each voxel of `TEMPLATE_GRID` in the brain, sulci and ventricles too."""
    brain = np.pad(tissue().brain, 3, mode="edge")
    solid = ndimage.grey_closing(brain, size=3)[3:-3, 3:-3, 3:-3]
    solid[ndimage.binary_erosion(ndimage.binary_fill_holes(solid > 0.5))] = 1
    return smooth(solid)


def on_grid(voxels: np.ndarray, grid: Grid) -> np.ndarray:
    """Resample an image on `TEMPLATE_GRID`, repeating its outermost voxels where need be."""
    volume = Volume(voxels, TEMPLATE_GRID.voxel_to_world)
    return resample(volume, grid, reach_mm=2 * TEMPLATE_GRID.voxel_mm)


@cache
def brain_mask(grid: Grid) -> np.ndarray:
    """Return boolean ``[x, y, z]``: the brain with its ventricles, to the cortex's outer edge."""
    mask = np.ascontiguousarray(on_grid(solid_brain(), grid) > 0.6)
    mask.flags.writeable = False
    return mask


def uptake_of(template: Template | None) -> np.ndarray:
    """Return the template on `TEMPLATE_GRID`; for None, the built-in one."""
    if template is not None:
        return template.uptake.unpack()
    sharp = _GREY_TO_WHITE_UPTAKE * tissue().grey + tissue().white
    return scale_intensity(smooth(sharp, passes=2), "global_mean")


def template_from(volume: Volume) -> Template:
    """Make a template of a user's image in MNI space, by scaling and smoothing it."""
    scaled = scale_intensity(resample(volume, TEMPLATE_GRID, reach_mm=4.0), "global_mean")
    uptake = scale_intensity(smooth(scaled), "global_mean")
    # Rounded to about 8 bits, it deflates to a size that suits a model card.
    return Template(origin="user", uptake=PackedArray.pack(np.round(uptake * 128) / 128))


def tissue_from_nilearn() -> dict[str, np.ndarray]:
    """Make the contents of ``tissue.npz``."""
    from nilearn import datasets

    images = {
        "grey": datasets.load_mni152_gm_template(),
        "white": datasets.load_mni152_wm_template(),
    }
    volumes = {name: Volume.from_stored(i.get_fdata(), i.affine) for name, i in images.items()}
    return {
        name: np.round(255 * resample(volume, TEMPLATE_GRID)).astype(np.uint8, order="C")
        for name, volume in volumes.items()
    }


if __name__ == "__main__":
    np.savez_compressed(_TISSUE_FILE, allow_pickle=False, **tissue_from_nilearn())
