"""Brains, and things that are not, drawn from the tissue maps in 4 mm voxels."""

import nibabel
import numpy as np
from scipy import ndimage

from data_tools.scan.space.template import TEMPLATE_GRID, solid_brain, tissue

X, Y, Z = np.broadcast_arrays(*TEMPLATE_GRID.axes_mm())
GREY, WHITE = tissue().grey, tissue().white
UPTAKE = 4 * GREY + WHITE
BRAIN = solid_brain() > 0.4
SCALP = ndimage.distance_transform_edt(~BRAIN, TEMPLATE_GRID.voxel_mm) // 9 == 1
STRIATUM = ((abs(X) - 22) / 12) ** 2 + ((Y - 4) / 17) ** 2 + ((Z - 3) / 11) ** 2 < 1
CEREBELLUM = (Y < -35) & (Z < -20)
NOISE = np.random.default_rng(0).random(TEMPLATE_GRID.shape)

LOOKS = {
    "scalp": UPTAKE + 1.5 * SCALP,
    "low contrast": 1.5 * GREY + WHITE,
    "smooth": ndimage.gaussian_filter(UPTAKE, 1.7),
    "masked and noisy": np.where(BRAIN, UPTAKE * (0.5 + NOISE), 0),
    "MSA": UPTAKE * np.where(CEREBELLUM | STRIATUM, 0.35, 1),
    "frontal": UPTAKE * np.where(Y > 10, 0.4, 1),
    "infarct": UPTAKE * np.where((X > 20) & (abs(Y + 15) < 45) & (Z > -20), 0.25, 1),
    "tumour": UPTAKE + 40 * ((X - 35) ** 2 + (Y - 10) ** 2 + (Z - 35) ** 2 < 20**2),
}
"""FDG brains, all in the same place, from other scanners and with severe disease."""


def image_of(voxels: np.ndarray) -> nibabel.Nifti1Image:
    """Blur voxels on the template's grid a little, as a scanner would."""
    blurred = ndimage.gaussian_filter(np.float32(voxels), 0.6)
    return nibabel.Nifti1Image(blurred, TEMPLATE_GRID.voxel_to_world)


def cylinder(across_mm: float, deep_mm: float, hot_spot: float = 0) -> nibabel.Nifti1Image:
    """Draw a limb or a trunk with these half-widths, a cold bone and perhaps a hot organ."""
    x, y, z = np.mgrid[-200:200:5, -140:140:5, -150:150:5]
    voxels = np.float32((x / across_mm) ** 2 + (y / deep_mm) ** 2 < 1)
    voxels[np.hypot(x, y + deep_mm / 3) < 15] = 0.3
    voxels[(x - 20) ** 2 + (y - 10) ** 2 + z**2 < 30**2] += hot_spot
    return nibabel.Nifti1Image(ndimage.gaussian_filter(voxels, 0.7), np.diag([5, 5, 5, 1]))
