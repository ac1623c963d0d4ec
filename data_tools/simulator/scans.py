"""One simulated scan: a person's uptake, imperfectly registered, as a scanner sees it."""

from pathlib import Path

import nibabel as nib
import numpy as np
from scipy import ndimage

from data_tools.scan.filters import filter_axes
from data_tools.scan.grid import MNI_GRID
from data_tools.simulator.anatomy import CORTICAL, anatomy_on
from data_tools.simulator.centres import SCANNERS, Centre, Scanner, read_centre
from data_tools.simulator.deformation import misregister, smooth_field
from data_tools.simulator.people import Person, draw_person

PET_FWHM_MM = 7.25
"""The resolution of disease and noise on a real template: the mean of the built-in scanners'."""

_FWHM_PER_SIGMA = 2.3548
_BACKGROUND = 0.1
"""Scatter, in units of the uptake of white matter."""


class Simulator:
    """Draws scans in MNI space, in arbitrary units, stored right to left as SPM stores them.

    Parameters
    ----------
    voxel_mm
        The voxel size of the scans.
    template
        A real FDG image on which people are drawn, instead of the built-in anatomy. It is
        registered, checked and, if need be, refused like any scan.
    warp_mm
        The standard deviation, on each axis, of each person's smooth local warp.
    """

    def __init__(
        self, voxel_mm: float = 2.0, *, template: Path | None = None, warp_mm: float = 1.0
    ) -> None:
        self.grid = MNI_GRID.with_voxel_size(voxel_mm)
        self.warp_mm = warp_mm
        self.centre = None if template is None else read_centre(template, self.grid)
        self.scanners = SCANNERS if self.centre is None else (self.centre.scanner,)
        self.anatomy = anatomy_on(self.grid)
        self._cortex = self.anatomy.mask(*CORTICAL)
        self._on_right = self.grid.axes_mm()[0] > 0

    def scan(
        self, diagnosis: str | None, rng: np.random.Generator, scanner: Scanner | None = None
    ) -> nib.Nifti1Image:
        """Draw a person and scan them.

        Parameters
        ----------
        diagnosis
            One of `DIAGNOSES`, or None for some other disease.
        rng
            The source of the person and of the noise.
        scanner
            By default the template's own, or the first of `SCANNERS`.

        Returns
        -------
        nibabel.Nifti1Image
        """
        return self.scan_person(draw_person(diagnosis, rng), rng, scanner or self.scanners[0])

    def scan_person(
        self, person: Person, rng: np.random.Generator, scanner: Scanner
    ) -> nib.Nifti1Image:
        """Scan a given person. ``rng`` decides only the noise, the exact blur and the units."""
        left, right = person.gains.take(self.anatomy.region, axis=1)
        uptake = self.anatomy.uptake * np.where(self._on_right, right, left)
        return self._image(uptake, np.random.default_rng(person.brain_seed), rng, scanner)

    def image(
        self, uptake: np.ndarray, rng: np.random.Generator, scanner: Scanner
    ) -> nib.Nifti1Image:
        """Scan any unblurred uptake on the grid, which first varies smoothly by 4%.

        A real template is changed as ``uptake`` differs from the built-in anatomy's.
        """
        return self._image(uptake, rng, rng, scanner)

    def _image(
        self,
        uptake: np.ndarray,
        brain_rng: np.random.Generator,
        scanner_rng: np.random.Generator,
        scanner: Scanner,
    ) -> nib.Nifti1Image:
        uptake = uptake * np.exp(0.04 * smooth_field(self.grid, brain_rng))
        blur_factor = scanner_rng.uniform(0.92, 1.08)
        blur_mm = scanner.blur_fwhm_mm * blur_factor
        if self.centre is None:
            uptake = misregister(uptake, self.grid, self.warp_mm, brain_rng)
            noise = self._counting_noise(uptake, scanner.noise, blur_mm, scanner_rng)
            volume = self._blur(uptake + noise, blur_mm) + _BACKGROUND
        else:
            resolution_mm = max(blur_mm, PET_FWHM_MM * blur_factor)
            uptake = self._on_template(uptake, self.centre, blur_mm, resolution_mm)
            uptake = misregister(uptake, self.grid, self.warp_mm, brain_rng)
            noise = self._counting_noise(uptake, scanner.noise, resolution_mm, scanner_rng)
            volume = uptake + self._blur(noise, resolution_mm)

        units = 10 ** scanner_rng.uniform(-0.5, 3.5)
        image = nib.Nifti1Image(np.maximum(volume, 0) * units, self.grid.voxel_to_world)
        image = image.as_reoriented([[0, -1], [1, 1], [2, 1]])
        image.set_data_dtype(np.int16)
        image.header.set_xyzt_units("mm")
        return image

    def _on_template(
        self, uptake: np.ndarray, centre: Centre, blur_mm: float, resolution_mm: float
    ) -> np.ndarray:
        """Change the blurred template by the ratio that a scan of the built-in anatomy would show.

        The result is not blurred again, so a disease has the same contrast at every centre.
        """
        healthy = self._blur(self.anatomy.uptake, resolution_mm) + _BACKGROUND
        changed = self._blur(uptake, resolution_mm) + _BACKGROUND
        template = self._blur(centre.uptake, blur_mm)
        # The noise is reckoned in the units of the built-in anatomy.
        template *= healthy[self._cortex].mean() / template[self._cortex].mean()
        return template * changed / healthy

    def _counting_noise(
        self, uptake: np.ndarray, fraction: float, fwhm_mm: float, rng: np.random.Generator
    ) -> np.ndarray:
        """Draw white noise that, once blurred, is about ``fraction`` of grey matter's uptake."""
        # Blurring averages white noise over (2 sqrt(pi) sigma)^3 voxels, and counting noise grows
        # with the root of the uptake, which is about 3 in grey matter.
        averaged_voxels = (2 * np.sqrt(np.pi) * self._sigma_voxels(fwhm_mm)) ** 3
        level = np.float32(fraction * rng.uniform(0.7, 1.3) * np.sqrt(averaged_voxels))
        spread = level * np.sqrt(3 * np.abs(uptake) + _BACKGROUND)
        return spread * rng.standard_normal(uptake.shape, np.float32)

    def _blur(self, volume: np.ndarray, fwhm_mm: float) -> np.ndarray:
        """Smooth with a Gaussian, taking the outermost voxels to go on."""
        sigmas = (self._sigma_voxels(fwhm_mm), 0)
        identities = [np.eye(size, dtype=np.float32) for size in volume.shape]
        matrices = [ndimage.gaussian_filter(eye, sigmas, mode="nearest") for eye in identities]
        return filter_axes(volume, matrices)

    def _sigma_voxels(self, fwhm_mm: float) -> float:
        return fwhm_mm / _FWHM_PER_SIGMA / self.grid.voxel_mm
