"""Whether a scan is in MNI space already, judged from the image, and if not where MNI space is."""

from dataclasses import dataclass

import numpy as np

from data_tools.scan.resampling import resample
from data_tools.scan.settings import Template
from data_tools.scan.space.alignment import Fit, aligner_for, comparable
from data_tools.scan.space.template import TEMPLATE_GRID
from data_tools.scan.volume import Volume

ALIGNED_MM = 6.5
"""Other tools' templates differ from ours by about 4 mm, and their results scatter by about 3."""
REACH_MM = 2.0
"""Some versions of SPM's box end one slice below ours; that slice is repeated."""

FAIR_FIT = 0.8
_CLEAR_GAIN = 0.1


@dataclass(frozen=True)
class Placement:
    fit: Fit
    moved: bool
    """Whether the scan follows the fit, or stays where its header puts it."""
    on_template_grid: np.ndarray
    misalignment_mm: float
    """How far the brain was, on average, from MNI space as the file came."""


def find_placement(scan: Volume, template: Template | None) -> Placement:
    """Judge by the built-in template whether the scan is aligned; if not, register it."""
    as_given = resample(scan, TEMPLATE_GRID, reach_mm=REACH_MM)
    head = Volume(comparable(as_given), TEMPLATE_GRID.voxel_to_world)
    built_in = aligner_for(None)
    nearby = built_in.fit(head, np.eye(4), tolerance_mm=0.5)
    distance_mm = built_in.displacement_mm(nearby.mni_to_scan)
    if distance_mm <= ALIGNED_MM and nearby.explained >= FAIR_FIT:
        return Placement(nearby, False, as_given, distance_mm)
    from data_tools.scan.space.registration import register  # SimpleITK is slow to import

    aligner = aligner_for(template)
    best = register(scan, aligner)
    distance_mm = aligner.displacement_mm(best.mni_to_scan)
    if distance_mm <= ALIGNED_MM:
        return Placement(best, False, as_given, distance_mm)
    unmoved = aligner.fit(head, np.eye(4), tolerance_mm=np.inf)
    if not best.is_head_sized or best.explained < min(FAIR_FIT, unmoved.explained + _CLEAR_GAIN):
        # Nothing fits it well, so there is no ground for trusting the search over the header.
        return Placement(unmoved, False, as_given, aligner.displacement_mm(unmoved.mni_to_scan))
    moved = resample(scan.moved(np.linalg.inv(best.mni_to_scan)), TEMPLATE_GRID)
    return Placement(best, True, moved, distance_mm)
