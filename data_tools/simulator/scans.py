"""One simulated scan: a person's uptake, imperfectly registered, as a scanner sees it."""

from dataclasses import dataclass

import nibabel as nib
import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from data_tools.scan.grid import MNI_GRID
from data_tools.simulator.anatomy import anatomy_on
from data_tools.simulator.diseases import regional_gains

_FWHM_PER_SIGMA = 2.3548
_FIELD_SPACING_MM = 20.0


@dataclass(frozen=True)
class Scanner:
    site: str
    blur_fwhm_mm: float
    noise: float
    """Standard deviation in grey matter after blurring, as a fraction of its uptake."""


SCANNERS = (
    Scanner("A", blur_fwhm_mm=6.5, noise=0.04),
    Scanner("B", blur_fwhm_mm=8.0, noise=0.03),
)


class Simulator:
    """Draws scans in MNI space, stored right to left as SPM stores them."""

    def __init__(self, voxel_mm: float = 2.0) -> None:
        self.grid = MNI_GRID.with_voxel_size(voxel_mm)
        self.anatomy = anatomy_on(self.grid)
        self._position_mm = np.array(np.broadcast_arrays(*self.grid.axes_mm()), np.float32)
        self._side = (self._position_mm[0] > 0).astype(int)
        self._field_bases = [self._field_basis(size) for size in self.grid.shape]

    def scan(
        self, diagnosis: str | None, rng: np.random.Generator, scanner: Scanner = SCANNERS[0]
    ) -> nib.Nifti1Image:
        """A scan of PD, MSA or PSP, or for None of some other disease, in arbitrary units."""
        gains = regional_gains(diagnosis, rng).astype(np.float32)
        uptake = self.anatomy.uptake * gains[self._side, self.anatomy.region]
        return self.image(uptake, rng, scanner)

    def image(
        self, uptake: np.ndarray, rng: np.random.Generator, scanner: Scanner
    ) -> nib.Nifti1Image:
        """A scan of any uptake on the grid, which first varies smoothly by 4%."""
        uptake = uptake * np.exp(0.04 * self._smooth_field(rng))
        volume = self._acquire(self._misregister(uptake, rng), scanner, rng)

        image = nib.Nifti1Image(volume * 10 ** rng.uniform(-0.5, 3.5), self.grid.voxel_to_world)
        image = image.as_reoriented([[0, -1], [1, 1], [2, 1]])
        image.set_data_dtype(np.int16)
        image.header.set_xyzt_units("mm")
        return image

    def _misregister(self, uptake: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """What registration leaves: about 1 mm, 1 degree and 1% per axis, and a 1 mm warp."""
        rotation = Rotation.from_rotvec(rng.normal(0, 1.0, 3), degrees=True).as_matrix()
        linear = (rotation * rng.normal(1, 0.01, 3)).astype(np.float32)
        source_mm = np.einsum("ij,jxyz->ixyz", linear, self._position_mm)
        for axis, origin_mm in enumerate(self.grid.origin_mm):
            source_mm[axis] += self._smooth_field(rng) + rng.normal(0, 1.0) - origin_mm
        return ndimage.map_coordinates(
            uptake, source_mm / self.grid.voxel_mm, order=1, mode="nearest"
        )

    def _acquire(
        self, uptake: np.ndarray, scanner: Scanner, rng: np.random.Generator
    ) -> np.ndarray:
        fwhm_mm = scanner.blur_fwhm_mm * rng.uniform(0.92, 1.08)
        sigma = fwhm_mm / _FWHM_PER_SIGMA / self.grid.voxel_mm
        # Blurring averages white noise over (2 sqrt(pi) sigma)^3 voxels, and counting noise grows
        # with the root of the uptake, which is about 3 in grey matter.
        level = scanner.noise * rng.uniform(0.7, 1.3) * (2 * np.sqrt(np.pi) * sigma) ** 1.5
        noise = rng.standard_normal(uptake.shape, np.float32) * np.sqrt(3 * np.abs(uptake) + 0.1)
        blurred = ndimage.gaussian_filter(uptake + float(level) * noise, sigma, mode="nearest")
        return np.maximum(blurred + 0.1, 0)

    def _field_basis(self, size: int) -> np.ndarray:
        """Gaussian bumps along one axis, ``[voxel, bump]``, each row of unit length."""
        position = np.arange(size) * self.grid.voxel_mm / _FIELD_SPACING_MM
        bumps = np.exp(-((position[:, None] - np.arange(-1, position[-1] + 2)) ** 2))
        return (bumps / np.linalg.norm(bumps, axis=1, keepdims=True)).astype(np.float32)

    def _smooth_field(self, rng: np.random.Generator) -> np.ndarray:
        """A random field of unit variance that changes over about 20 mm."""
        weights = rng.standard_normal([basis.shape[1] for basis in self._field_bases], np.float32)
        return np.einsum("abc,xa,yb,zc->xyz", weights, *self._field_bases, optimize=True)
