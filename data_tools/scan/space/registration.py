"""Affine registration of a PET scan to MNI space, from the image alone."""

import numpy as np
from nibabel.affines import apply_affine, from_matvec
from scipy.spatial.transform import Rotation

from data_tools.scan.settings import Template
from data_tools.scan.space.alignment import aligner_for
from data_tools.scan.space.fit import USUAL_SIZE, Fit
from data_tools.scan.space.head import Head, find_brain
from data_tools.scan.volume import Volume

_BRAIN_CENTRE_MM = np.array([0.0, -21.0, 11.0])
_OFF_CENTRE_MM = 25.0
"""A brain further than this from the middle of a `Head` may reach its edge."""
_CONVINCING_FIT = 0.88
"""Real FDG templates reach 0.95, and 0.8 if they are held back to front."""
_PLAUSIBLE_FIT = 0.78
"""Sharp scans of individuals lie between the two. No pose fits so well unless it is half-turned."""
_FINALISTS = 3
_TILTS = Rotation.from_rotvec(
    [[0, 0, 0], *40 * np.eye(3), *-40 * np.eye(3)], degrees=True
).as_matrix()
_AXIS_SWAPS = Rotation.create_group("O").as_matrix()
"""No head lies in these poses: they show up a header that has the axes wrong."""


def register(scan: Volume, template: Template | None) -> Fit:
    """Find the affine map from MNI space to the scan's world.

    The header's voxel sizes and directions are used, and its origin is not. One quick fit from
    the middle of the image serves for most scans. If it fits badly, the brain is sought
    throughout the field of view and fitted from many poses.
    """
    aligner, trimmed = aligner_for(template), scan.trimmed()
    centred = trimmed.centred()
    head = Head.around(centred, np.zeros(3))
    start = _start(head.bright_centre_mm, np.eye(3))
    rough = aligner.approach(head, start).mni_to_scan
    centre_mm = apply_affine(rough, _BRAIN_CENTRE_MM)
    if np.linalg.norm(centre_mm) > _OFF_CENTRE_MM:
        head = Head.around(centred, centre_mm)
    best = aligner.refine(head, rough)
    if _fits(best, _PLAUSIBLE_FIT) and not _fits(best, _CONVINCING_FIT):
        best = max(best, _half_turned(head, best, template), key=_merit)
    if not _fits(best, _PLAUSIBLE_FIT):
        best = max(best, *_search(centred, template), key=_merit)
    centred_to_world = trimmed.voxel_to_world @ np.linalg.inv(centred.voxel_to_world)
    return Fit(centred_to_world @ best.mni_to_scan, best.explained, best.used)


def _half_turned(head: Head, fit: Fit, template: Template | None) -> Fit:
    """Return the best fit of a head that lies back to front or upside down, relative to ``fit``."""
    aligner, rough = aligner_for(template), []
    for signs in [(-1, -1, 1), (-1, 1, -1), (1, -1, -1)]:
        turn = from_matvec(np.diag(signs) * 1.0, _BRAIN_CENTRE_MM - signs * _BRAIN_CENTRE_MM)
        rough.append(aligner.approach(head, fit.mni_to_scan @ turn))
    return aligner.refine(head, max(rough, key=_merit).mni_to_scan)


def _search(scan: Volume, template: Template | None) -> list[Fit]:
    """Seek the brain in the whole field of view, and fit it from many poses."""
    aligner, centre_mm = aligner_for(template), find_brain(scan)
    head = Head.around(scan, centre_mm)
    finalists = []
    for turns in (_TILTS, _AXIS_SWAPS):
        rough = [aligner.approach(head, _start(centre_mm, turn)) for turn in turns]
        for fit in sorted(rough, key=_merit, reverse=True)[:_FINALISTS]:
            finalists.append(aligner.refine(head, fit.mni_to_scan))
            if _fits(finalists[-1], _CONVINCING_FIT):
                return finalists
    return finalists


def _start(centre_mm: np.ndarray, turn: np.ndarray) -> np.ndarray:
    linear = USUAL_SIZE * turn
    return from_matvec(linear, centre_mm - linear @ _BRAIN_CENTRE_MM)


def _fits(fit: Fit, least: float) -> bool:
    return fit.is_head_sized and fit.explained > least and fit.used > 0.7


def _merit(fit: Fit) -> tuple[bool, float]:
    """Rank fits. A head is nearly symmetric, so an impossible pose has to fit clearly better."""
    return fit.is_head_sized, fit.explained + 0.2 * fit.used + 0.02 * fit.is_upright
