"""Refusing what is no whole FDG brain, with margins that let severe disease through."""

import numpy as np

from data_tools.base.findings import Finding
from data_tools.scan.grid import Grid
from data_tools.scan.quality.other_scans import is_ct, is_striatal, is_t1_mri
from data_tools.scan.quality.scores import ends_like_a_head, score
from data_tools.scan.space.fit import displacement_mm
from data_tools.scan.space.placement import RegisteredScan
from data_tools.scan.space.template import TEMPLATE_GRID
from data_tools.scan.volume import Volume, box_of

_SMALLEST_VIEW_MM = (100, 120, 60)
_LARGEST_VIEW_MM = (1200, 1200, 2600)
_LEAST_COVERAGE, _FULL_COVERAGE = 0.93, 0.98
_LEAST_LIKENESS, _POOR_LIKENESS, _GOOD_LIKENESS = 0.15, 0.3, 0.55
_LEAST_FIT, _FAIR_FIT, _GOOD_FIT = 0.5, 0.75, 0.85

# Each ratio's limit, and what a scan beyond it looks like. FDG brains stay below about 1.5, 0.75,
# 0.85 and 0.4. The first that is exceeded is named, so the most telling come first.
_RATIO_LIMITS = {
    "striatum_to_cortex": (2.2, "the striatum", "a DaT or F-DOPA scan"),
    "ventricles_to_cortex": (1.2, "the ventricles", "T2 MRI"),
    "white_to_cortex": (1.02, "white matter", "T1 MRI or an amyloid scan"),
    "scalp_to_cortex": (0.75, "the scalp or skull", "MRI or CT"),
}
EXPECTED: dict[str, tuple[float | None, float | None]] = {
    "likeness": (_POOR_LIKENESS, None),
    "coverage": (_FULL_COVERAGE, None),
    "alignment": (_FAIR_FIT, None),
    **{name: (None, limit) for name, (limit, _, _) in _RATIO_LIMITS.items()},
}
"""The least and the most of each score in a scan that passes without a word."""

_OTHER_DATA = "A cohort of other data is prepared with `--config generic`."
_GIVE_FDG = f"Give the FDG-PET scan of the brain. {_OTHER_DATA}"
_LOOK = "Look at the scan beside the template."


def check_generic(scan: Volume, grid: Grid, where: str) -> list[Finding]:
    """Check that a scan of any kind lies in the cohort's space and is not constant."""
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
    """Check, before any registration, that a scan has contrast and room for a head."""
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
    source: Volume, scan: RegisteredScan, where: str
) -> tuple[dict[str, float], list[Finding]]:
    """Return the scores, and either the likeliest cause for refusing the scan or any advice."""
    voxels = scan.on(TEMPLATE_GRID)
    scores = score(voxels) | {
        "coverage": scan.coverage,
        "alignment": scan.fit.explained,
        "misalignment_mm": displacement_mm(scan.fit.mni_to_scan),
    }
    is_head = _is_head(scan, scores["likeness"]) and ends_like_a_head(voxels)
    if cause := _cause_to_refuse(source, scan, scores, is_head):
        return scores, [Finding(where, *cause)]
    doubts = []
    if scan.coverage < _FULL_COVERAGE:
        doubts.append(f"{1 - scan.coverage:.1%} of the brain is missing, and was filled in.")
    if scan.fit.explained < _FAIR_FIT or scores["likeness"] < _POOR_LIKENESS:
        doubts.append(f"It fits the FDG template poorly ({_fit_in_words(scores)}).")
    if not doubts:
        return scores, []
    return scores, [Finding(where, " ".join(doubts), _LOOK, "advice")]


def _is_head(scan: RegisteredScan, likeness: float) -> bool:
    """Ask more of a part of a brain than of a whole one, since most things look like a part."""
    if scan.coverage >= _LEAST_COVERAGE:
        least_fit = _LEAST_FIT
    elif likeness >= _GOOD_LIKENESS:
        least_fit = _FAIR_FIT
    else:
        least_fit = _GOOD_FIT
    return scan.fit.is_head_sized and scan.fit.explained >= least_fit


def _cause_to_refuse(
    source: Volume, scan: RegisteredScan, scores: dict[str, float], is_head: bool
) -> tuple[str, str] | None:
    """Return a problem and its remedy, asking in turn: a head? FDG? upright? whole?"""
    if is_head and (problem := _other_contrast(scores)):
        return problem, _GIVE_FDG
    is_doubtful = scores["white_to_cortex"] > 0.8 or scan.fit.explained < _FAIR_FIT
    if not is_head or scores["likeness"] < (_POOR_LIKENESS if is_doubtful else _LEAST_LIKENESS):
        return _what_else(source, scores, is_head), _GIVE_FDG
    if not scan.fit.is_upright:
        return (
            f"The brain lies {scan.fit.turn_degrees:.0f} degrees from where its orientation "
            "says, so that is wrong and left and right cannot be trusted.",
            "Convert it from DICOM again, or correct the orientation that you stated.",
        )
    if scores["coverage"] < _LEAST_COVERAGE:
        return (
            f"{1 - scores['coverage']:.1%} of the brain is missing, which is over the limit of "
            f"{1 - _LEAST_COVERAGE:.0%}.",
            "Give a scan whose field of view covers the whole brain.",
        )
    return None


def _other_contrast(scores: dict[str, float]) -> str | None:
    """Name the kind of scan that the first ratio beyond its limit suggests."""
    limits = {name: limit for name, (limit, _, _) in _RATIO_LIMITS.items()}
    if (white := scores["white_to_cortex"]) > 0.85:
        # Against so flat a background, even a diseased striatum gives a DaT scan away.
        limits["striatum_to_cortex"] = min(limits["striatum_to_cortex"], 1.4 * white)
    for name, (_, part, looks_like) in _RATIO_LIMITS.items():
        if scores[name] > limits[name]:
            return (
                f"It does not look like FDG but like {looks_like}: the signal in {part} is "
                f"{scores[name]:.1f} times the cortex's, and FDG stays below {limits[name]:.3g}."
            )
    return None


def _what_else(source: Volume, scores: dict[str, float], is_head: bool) -> str:
    """Say what a scan that the FDG template does not fit is likeliest to be."""
    if is_ct(source):
        return "It does not look like FDG but like CT: its background is at -1000."
    if is_striatal(source):
        return "It does not look like FDG but like a DaT or F-DOPA scan: only the striata are hot."
    if is_t1_mri(source):
        return "It does not look like FDG but like T1 MRI: white matter is brighter than cortex."
    if is_head:
        return (
            f"It does not look like an FDG brain ({_fit_in_words(scores)}): it may be MRI, CT, "
            "another tracer or a phantom."
        )
    return (
        f"It is not a head, as far as can be told ({_fit_in_words(scores)}): it may be another "
        "part of the body or noise, or have the wrong voxel size."
    )


def _fit_in_words(scores: dict[str, float]) -> str:
    return ", ".join(f"{name} {scores[name]:.2f}" for name in ("likeness", "alignment", "coverage"))
