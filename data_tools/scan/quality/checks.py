"""Refusing what is no whole FDG brain, with margins that let severe disease through."""

import numpy as np

from data_tools.base.findings import Finding
from data_tools.scan.grid import Grid
from data_tools.scan.quality.scores import score
from data_tools.scan.space.placement import FAIR_FIT, Placement
from data_tools.scan.volume import Volume, box_of

_SMALLEST_VIEW_MM = (100, 120, 60)
_LARGEST_VIEW_MM = (1200, 1200, 2600)
_LEAST_COVERAGE, _FULL_COVERAGE = 0.93, 0.98
_POOR_LIKENESS = 0.3
_SLIGHT_CUT_MM = 4.0

# Each ratio's limit, and what a scan beyond it looks like. FDG brains stay below about 0.85, 0.75,
# 1.5 and 0.4.
_RATIO_LIMITS = {
    "white_to_cortex": (1.02, "white matter", "T1 MRI or an amyloid scan"),
    "ventricles_to_cortex": (1.2, "the ventricles", "T2 MRI"),
    "striatum_to_cortex": (2.2, "the striatum", "a DaT or F-DOPA scan"),
    "scalp_to_cortex": (0.75, "the scalp or skull", "MRI or CT"),
}
EXPECTED: dict[str, tuple[float | None, float | None]] = {
    "likeness": (_POOR_LIKENESS, None),
    "coverage": (_FULL_COVERAGE, None),
    "alignment": (FAIR_FIT, None),
    **{name: (None, limit) for name, (limit, _, _) in _RATIO_LIMITS.items()},
}
"""The least and the most of each score in a scan that passes without a word."""

_OTHER_DATA = "A cohort of other data is prepared with `--config generic`."
_GIVE_FDG = f"Give the FDG-PET scan. {_OTHER_DATA}"
_LOOK = "Look at the scan beside the template."


def check_generic(scan: Volume, grid: Grid, where: str) -> list[Finding]:
    boxes = np.array([scan.box_mm, box_of(grid.shape, grid.voxel_to_world)])
    shared = (boxes[:, 1].min(axis=0) - boxes[:, 0].max(axis=0)).clip(0).prod()
    if shared < 0.5 * np.diff(boxes, axis=1).prod(axis=2).min():
        problem = "Its header puts most of it outside the space that the cohort's scans share."
        return [Finding(where, problem, "Bring it into their space, or correct its origin.")]
    if (value := scan.voxels.max()) == scan.voxels.min():
        problem = f"Every voxel is {value:g}."
        return [Finding(where, problem, "It is used; check that this is meant.", "advice")]
    return []


def check_could_be_a_head(scan: Volume, where: str) -> list[Finding]:
    highest = scan.voxels.max()
    view_mm = scan.voxel_mm * scan.voxels.shape
    view = f"Its field of view, {' x '.join(f'{side:.0f}' for side in view_mm)} mm,"
    if highest <= 0:
        problem, remedy = "It is empty: no voxel is above zero.", "Export it again."
    elif highest == scan.voxels.min():
        problem, remedy = f"It is constant: every voxel is {highest:g}.", "Export it again."
    elif (view_mm < _SMALLEST_VIEW_MM).any():
        problem = f"{view} is too small to cover a brain."
        remedy = f"Give the whole volume, or correct the voxel size in its header. {_OTHER_DATA}"
    elif (view_mm > _LARGEST_VIEW_MM).any():
        problem, remedy = f"{view} is larger than any scanner's.", "Correct its voxel size."
    else:
        return []
    return [Finding(where, problem, remedy)]


def check_brain(
    placement: Placement, cut_mm: float, where: str
) -> tuple[dict[str, float], list[Finding]]:
    """The scores, and either the likeliest cause for refusing the scan or any advice."""
    scores = score(placement.on_template_grid)
    scores |= {"alignment": placement.fit.explained, "misalignment_mm": placement.misalignment_mm}
    if cause := _cause_to_refuse(scores, placement):
        return scores, [Finding(where, *cause)]
    doubts = []
    if scores["coverage"] < _FULL_COVERAGE:
        doubts.append(f"{1 - scores['coverage']:.1%} of the brain is missing.")
    if cut_mm > _SLIGHT_CUT_MM:
        doubts.append(
            f"It ends about {cut_mm:.0f} mm short in the cerebellum, which was filled in."
        )
    if scores["alignment"] < FAIR_FIT or scores["likeness"] < _POOR_LIKENESS:
        doubts.append(f"It fits the FDG template poorly ({_fit_in_words(scores)}).")
    return scores, [Finding(where, " ".join(doubts), _LOOK, "advice")] if doubts else []


def _cause_to_refuse(scores: dict[str, float], placement: Placement) -> tuple[str, str] | None:
    fits, likeness = scores["alignment"] >= FAIR_FIT, scores["likeness"]
    if fits and scores["coverage"] < _LEAST_COVERAGE:
        return (
            f"{1 - scores['coverage']:.1%} of the brain is missing, which is over the limit of "
            f"{1 - _LEAST_COVERAGE:.0%}.",
            "Give a scan whose field of view covers the whole brain.",
        )
    no_brain = (
        f"It does not look like a whole FDG brain ({_fit_in_words(scores)}): it may be MRI, CT, "
        "another tracer or noise, or have the wrong voxel size.",
        _GIVE_FDG,
    )
    if scores["coverage"] < _LEAST_COVERAGE or scores["alignment"] < 0.5:
        return no_brain
    for name, (limit, part, looks_like) in _RATIO_LIMITS.items():
        if scores[name] > limit:
            return (
                f"It does not look like FDG but like {looks_like}: the signal in {part} is "
                f"{scores[name]:.1f} times the cortex's, and at most {limit:g} is expected.",
                _GIVE_FDG,
            )
    lacks_contrast = scores["white_to_cortex"] > 0.8
    if likeness < 0.05 or (
        likeness < _POOR_LIKENESS and (lacks_contrast or (placement.moved and not fits))
    ):
        return no_brain
    if placement.moved and not placement.fit.is_upright:
        return (
            f"The brain lies {placement.fit.turn_degrees:.0f} degrees from where its orientation "
            "says, so that is wrong and left and right cannot be trusted.",
            "Convert it from DICOM again, or correct the orientation that you stated.",
        )
    return None


def _fit_in_words(scores: dict[str, float]) -> str:
    return ", ".join(f"{name} {scores[name]:.2f}" for name in ("likeness", "alignment", "coverage"))
