"""Putting a scan in MNI space back into a scanner: a pose, a neck, other voxels."""

import nibabel
import numpy as np
from nibabel.affines import apply_affine, from_matvec
from scipy import ndimage
from scipy.spatial.transform import Rotation

VOXEL_SIZES_MM = [(2.04, 2.04, 2.03), (1.56, 1.56, 3.27), (2.73, 2.73, 2.78), (2.0, 2.0, 4.25)]


def random_pose(rng: np.random.Generator) -> np.ndarray:
    """MNI to scanner: along or about each axis, up to 20 degrees, 100 mm and 10% in size."""
    rotation = Rotation.from_euler("xyz", rng.uniform(-20, 20, 3), degrees=True).as_matrix()
    return from_matvec(rotation * rng.uniform(0.9, 1.1, 3), rng.uniform(-100, 100, 3))


def in_scanner(
    image: nibabel.Nifti1Image, pose: np.ndarray, rng: np.random.Generator
) -> nibabel.Nifti1Image:
    """The image on a scanner's own LPS grid, off its centre, with a neck and hot tonsils."""
    voxel_mm = np.array(VOXEL_SIZES_MM[rng.integers(len(VOXEL_SIZES_MM))])
    shape = np.round((250, 270, 280) / voxel_mm).astype(int)
    steps = voxel_mm * (-1, -1, 1)
    centre = apply_affine(pose, (0, -18, -15)) + rng.uniform(-12, 12, 3)
    voxel_to_world = from_matvec(np.diag(steps), centre - steps * (shape - 1) / 2)
    voxel_to_mni = np.linalg.solve(pose, voxel_to_world)
    values = image.get_fdata(dtype=np.float32)
    brain = ndimage.affine_transform(
        values,
        np.linalg.solve(image.affine, voxel_to_mni),
        output_shape=tuple(shape),
        order=1,
        mode="grid-constant",
    )
    i, j, k = np.ogrid[: shape[0], : shape[1], : shape[2]]
    x, y, z = (row[0] * i + row[1] * j + row[2] * k + row[3] for row in voxel_to_mni[:3])
    neck = 0.2 * ((np.hypot(x, y + 25) < 58) & (z < -48))
    tonsils = 0.8 * (np.sqrt((abs(x) - 18) ** 2 + (y - 5) ** 2 + (z + 90) ** 2) < 11)
    body = np.float32(np.percentile(values, 95) * (neck + tonsils))
    return nibabel.Nifti1Image(np.maximum(brain, body), voxel_to_world)
