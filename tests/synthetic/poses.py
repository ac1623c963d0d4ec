"""Putting a scan in MNI space back into a scanner, and moving, cutting or stripping it."""

import nibabel
import numpy as np
from nibabel.affines import apply_affine, from_matvec
from scipy import ndimage
from scipy.spatial.transform import Rotation
from scipy.special import ndtr

from data_tools.scan.space.template import TEMPLATE_GRID, solid_brain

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


def shifted(image: nibabel.Nifti1Image, offset_mm: tuple[float, ...]) -> nibabel.Nifti1Image:
    """The same voxels under a header with another origin."""
    affine = from_matvec(np.eye(3), offset_mm) @ image.affine
    return nibabel.Nifti1Image(image.get_fdata(dtype=np.float32), affine)


def brain_share(image: nibabel.Nifti1Image, mni_to_scan: np.ndarray) -> np.ndarray:
    """How much of each of the image's voxels is brain, within the model's box."""
    voxel_to_template = np.linalg.solve(mni_to_scan @ TEMPLATE_GRID.voxel_to_world, image.affine)
    return ndimage.affine_transform(
        solid_brain(), voxel_to_template, output_shape=image.shape, order=1, mode="grid-constant"
    )


def cut(
    image: nibabel.Nifti1Image, brain: np.ndarray, side: str, depth_mm: float, edge_mm: float = 0
) -> tuple[nibabel.Nifti1Image, float]:
    """Take ``depth_mm`` off one of the brain's sides, R, L, A, P, S or I, by setting it to zero.

    ``edge_mm`` is the standard deviation of any smoothing of the cut. Also returns the share of
    ``brain``, a mask of the image's voxels, that is left.
    """
    axis, is_negative = divmod("RLAPSI".index(side), 2)
    steps = (-1) ** is_negative * image.affine[axis, :3]
    outwards_mm = np.tensordot(steps, np.indices(image.shape), axes=1)
    inside_mm = outwards_mm[brain].max() + np.abs(steps).max() / 2 - depth_mm - outwards_mm
    kept = ndtr(inside_mm / edge_mm) if edge_mm else inside_mm > 0
    voxels = np.float32(image.get_fdata() * kept)
    return nibabel.Nifti1Image(voxels, image.affine), float((inside_mm[brain] > 0).mean())


def stripped(image: nibabel.Nifti1Image, brain: np.ndarray) -> nibabel.Nifti1Image:
    """The image with zeros outside a mask of its voxels."""
    return nibabel.Nifti1Image(image.get_fdata(dtype=np.float32) * brain, image.affine)
