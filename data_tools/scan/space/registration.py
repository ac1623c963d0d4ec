"""Affine registration of a PET scan in the scanner's space to MNI space."""

import contextlib

import numpy as np
import SimpleITK as sitk
from nibabel.affines import apply_affine
from scipy import fft

from data_tools.scan.filters import smooth
from data_tools.scan.grid import Grid
from data_tools.scan.resampling import resample
from data_tools.scan.space.alignment import Aligner, Fit, comparable
from data_tools.scan.space.template import TEMPLATE_GRID
from data_tools.scan.volume import Volume, grid_covering

_COARSE_GRID = TEMPLATE_GRID.with_voxel_size(8.0)
_CENTRE_MM = apply_affine(TEMPLATE_GRID.voxel_to_world, np.subtract(TEMPLATE_GRID.shape, 1) / 2)
_HEAD_BOX_MM = np.array([216.0, 248.0, 216.0])
_CONVINCING_FIT = 0.9
# Axis and degrees. A head is tilted mostly about the left-right axis. No head lies in the later
# poses: they show up a header that has the axes wrong.
_STARTS = [(0, 0), (0, 30), (0, -30), (2, 30), (2, -30), (1, 30), (1, -30)]
_STARTS += [(0, 180), (1, 180), (2, 180), (0, 90), (0, -90), (2, 90), (2, -90)]


def register(scan: Volume, aligner: Aligner) -> Fit:
    """Find the brain, bring it onto the template with SimpleITK, and refine with ``aligner``."""
    template = resample(Volume(aligner.uptake, TEMPLATE_GRID.voxel_to_world), _COARSE_GRID)
    centre_mm = _find_brain(scan, template)
    fine = grid_covering(centre_mm - _HEAD_BOX_MM / 2, centre_mm + _HEAD_BOX_MM / 2, 4.0)
    head = Volume(comparable(resample(scan, fine)), fine.voxel_to_world)
    coarse = fine.with_voxel_size(_COARSE_GRID.voxel_mm)
    fixed, moving = _image(template, _COARSE_GRID), _image(resample(head, coarse), coarse)
    fits = []
    for axis, degrees in _STARTS:
        start = _search(fixed, moving, centre_mm, np.eye(3)[axis], np.radians(degrees))
        fits.append(aligner.fit(head, start, tolerance_mm=0.05))
        if fits[-1].is_head_sized and fits[-1].explained > _CONVINCING_FIT:
            break
    # A head is nearly symmetric, so an impossible pose has to fit clearly better to be believed.
    return max(fits, key=lambda fit: (fit.is_head_sized, fit.explained + 0.05 * fit.is_upright))


def _find_brain(scan: Volume, template: np.ndarray) -> np.ndarray:
    """Where the template correlates best. A neck, or a whole body, misleads a centre of mass."""
    grid = grid_covering(scan.box_mm[0], scan.box_mm[1], _COARSE_GRID.voxel_mm)
    body = resample(scan, grid).clip(0).astype(float)
    pattern = smooth(np.pad(template, 2), passes=2).astype(float)
    pattern -= pattern.mean()
    shape = [fft.next_fast_len(a + b, True) for a, b in zip(grid.shape, pattern.shape, strict=True)]

    def under(window: np.ndarray, voxels: np.ndarray) -> np.ndarray:
        spectrum = fft.rfftn(voxels, shape) * fft.rfftn(window[::-1, ::-1, ::-1], shape)
        return fft.irfftn(spectrum, shape)

    box = np.ones(pattern.shape)
    spread = under(box, body**2) - under(box, body) ** 2 / box.size
    score = under(pattern, body) / np.sqrt(spread + 1e-4 * spread.max() + np.finfo(float).tiny)
    last_corner = np.unravel_index(score.argmax(), score.shape)
    return apply_affine(grid.voxel_to_world, last_corner - np.subtract(pattern.shape, 1) / 2)


def _image(voxels: np.ndarray, grid: Grid) -> sitk.Image:
    """Both images stay in RAS coordinates: ITK's LPS convention only matters for files."""
    image = sitk.GetImageFromArray(np.ascontiguousarray(voxels.T))
    image.SetSpacing([grid.voxel_mm] * 3)
    image.SetOrigin(grid.origin_mm)
    return image


def _search(
    fixed: sitk.Image, moving: sitk.Image, centre_mm: np.ndarray, axis: np.ndarray, radians: float
) -> np.ndarray:
    """MNI to scan coordinates: pose and size first, and then all twelve parameters."""
    pose = sitk.Similarity3DTransform(
        1.0, axis.tolist(), radians, (centre_mm - _CENTRE_MM).tolist(), _CENTRE_MM.tolist()
    )
    _optimise(fixed, moving, pose, first_step_mm=6.0)
    affine = sitk.AffineTransform(pose.GetMatrix(), pose.GetTranslation(), pose.GetCenter())
    _optimise(fixed, moving, affine, first_step_mm=2.0)
    mni_to_scan = np.eye(4)
    mni_to_scan[:3, :3] = np.reshape(affine.GetMatrix(), (3, 3))
    mni_to_scan[:3, 3] = affine.TransformPoint((0, 0, 0))
    return mni_to_scan


def _optimise(
    fixed: sitk.Image, moving: sitk.Image, transform: sitk.Transform, first_step_mm: float
) -> None:
    method = sitk.ImageRegistrationMethod()
    method.SetNumberOfThreads(1)  # scans run side by side, and one thread is reproducible
    method.SetNumberOfWorkUnits(1)
    method.SetMetricAsCorrelation()
    method.SetInterpolator(sitk.sitkLinear)
    method.SetOptimizerAsRegularStepGradientDescent(
        first_step_mm, minStep=0.2, numberOfIterations=60, gradientMagnitudeTolerance=1e-12
    )
    method.SetOptimizerScalesFromPhysicalShift()
    method.SetInitialTransform(transform, inPlace=True)
    # ITK fails once the images no longer overlap; the quality checks then refuse the scan.
    with contextlib.suppress(RuntimeError):
        method.Execute(fixed, moving)
