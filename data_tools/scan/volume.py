"""Voxels that know where they are."""

import hashlib
from dataclasses import dataclass
from itertools import product
from typing import Self

import numpy as np
from nibabel import Nifti1Image
from nibabel.affines import apply_affine, from_matvec, voxel_sizes
from nibabel.orientations import apply_orientation, inv_ornt_aff, io_orientation

from data_tools.scan.grid import Grid


def box_of(shape: tuple[int, ...], voxel_to_world: np.ndarray) -> np.ndarray:
    """Return ``[2, 3]``: the least and the greatest world coordinates that the voxels cover."""
    corners = apply_affine(voxel_to_world, list(product(*[(-0.5, size - 0.5) for size in shape])))
    return np.array([corners.min(axis=0), corners.max(axis=0)])


def grid_covering(low_mm: np.ndarray, high_mm: np.ndarray, voxel_mm: float) -> Grid:
    """Return the smallest grid that covers a box, about the box's centre."""
    shape = np.ceil((high_mm - low_mm) / voxel_mm - 1e-3).clip(1)
    origin = (low_mm + high_mm - (shape - 1) * voxel_mm) / 2
    return Grid(shape=shape.tolist(), voxel_mm=voxel_mm, origin_mm=origin.round(4).tolist())


@dataclass(frozen=True)
class Volume:
    """A 3D image, and the affine map from its voxels to the world in mm."""

    voxels: np.ndarray
    """Finite float32 ``[x, y, z]``, the axes in the order and direction that is nearest to RAS."""
    voxel_to_world: np.ndarray

    @classmethod
    def from_stored(cls, stored: np.ndarray, voxel_to_world: np.ndarray) -> Self:
        """Copy voxels in any axis order and type. NaN (SPM's "outside") and infinity become 0."""
        axes = io_orientation(voxel_to_world)
        with np.errstate(over="ignore", invalid="ignore"):
            voxels = np.array(apply_orientation(stored, axes), np.float32, order="F")
        if stored.dtype.kind == "f" and not (finite := np.isfinite(voxels)).all():
            voxels[~finite] = 0
        return cls(voxels, voxel_to_world @ inv_ornt_aff(axes, stored.shape))

    @property
    def voxel_mm(self) -> np.ndarray:
        return voxel_sizes(self.voxel_to_world)

    @property
    def box_mm(self) -> np.ndarray:
        return box_of(self.voxels.shape, self.voxel_to_world)

    def moved(self, old_to_new_world: np.ndarray) -> Self:
        """Return the same voxels in another space."""
        return type(self)(self.voxels, old_to_new_world @ self.voxel_to_world)

    def centred(self) -> Self:
        """Return the volume with its middle at the world's origin, whatever origin it had."""
        linear = self.voxel_to_world[:3, :3]
        middle = np.subtract(self.voxels.shape, 1) / 2
        return type(self)(self.voxels, from_matvec(linear, -linear @ middle))

    def cropped(self, start: np.ndarray, stop: np.ndarray) -> Self:
        """Return a view of the voxels between two indices, which may lie beyond the volume."""
        shape = np.array(self.voxels.shape)
        start = np.clip(np.floor(start), 0, shape - 1).astype(int)
        stop = np.clip(np.ceil(stop), start + 1, shape).astype(int)
        voxels = self.voxels[tuple(map(slice, start, stop))]
        return type(self)(voxels, self.voxel_to_world @ from_matvec(np.eye(3), start))

    def trimmed(self) -> Self:
        """Return the smallest box that holds every voxel other than zero."""
        has_data = self.voxels != 0
        columns = has_data.any(axis=2)
        profiles = columns.any(axis=1), columns.any(axis=0), has_data.any(axis=(0, 1))
        start = [profile.argmax() for profile in profiles]
        stop = [len(profile) - profile[::-1].argmax() for profile in profiles]
        return self.cropped(np.array(start), np.array(stop))

    def sha256(self) -> str:
        """Hash the values alone, whatever type, byte order and axis order the file had."""
        return hashlib.sha256(np.ascontiguousarray(self.voxels.T).data).hexdigest()


def nifti_image(voxels: np.ndarray, grid: Grid, *, in_mni: bool, description: str) -> Nifti1Image:
    """Make an image of ``[x, y, z]`` on ``grid``, whose qform and sform both name its space."""
    image = Nifti1Image(voxels, grid.voxel_to_world)
    space = "mni" if in_mni else "aligned"
    image.set_sform(image.affine, space)
    image.set_qform(image.affine, space)
    image.header.set_xyzt_units("mm")
    image.header["descrip"] = f"dpnn-tf {description}; research use only"
    return image
