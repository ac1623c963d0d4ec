"""cohort.html: what `prepare` found, and every scan, worst first.

Every `prepare` pays for this page, so it imports no plotting library and draws the slices that
were saved on the way. The template's outline is one picture, laid over all of them.
"""

from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from data_tools.base.findings import Finding
from data_tools.prepare.review import PLANES, TEMPLATE_THUMBNAIL, Review
from data_tools.records.index import INDEX_FILE, Index
from dpnn_tf.config import CONFIG_FILE, load_config
from dpnn_tf.reports.rendering import write_page
from dpnn_tf.reports.strips import Panel, Strip, picture_uri, side_by_side, strip_of

COHORT_PAGE = "cohort.html"

FEWEST_LARGE, MOST_LARGE = 4, 20
"""How many of the worst scans are drawn large, with all their scores."""
_OUTLINE_LEVEL = 75
_OUTLINE_WIDTH = 700
_OUTLINE_RGBA = (255, 176, 46, 200)


def write_cohort_page(folder: Path) -> Path:
    review = Review.open(folder)
    index = Index.read(folder / INDEX_FILE) if (folder / INDEX_FILE).exists() else None
    is_fdg = load_config(folder / CONFIG_FILE).data.modality == "fdg"
    template = review.thumbnail(TEMPLATE_THUMBNAIL) if is_fdg else None
    qc = review.qc
    flagged = int((qc["status"] != "ok").sum())
    large = min(max(flagged, FEWEST_LARGE if is_fdg else 0), MOST_LARGE)
    scans = [
        row | {"strip": _three_planes(review, row["thumbnail"], lossy=rank >= large)}
        for rank, row in enumerate(qc.to_dict("records"))
    ]
    return write_page(
        folder / COHORT_PAGE,
        "cohort.html",
        index=index,
        simulated=review.simulated,
        statuses=qc["status"].value_counts().to_dict(),
        counts=_counts(qc[qc["status"] != "refused"]),
        findings=_by_cause(review.findings),
        errors=sum(finding.severity == "error" for finding in review.findings),
        outline=_outline(template) if template else None,
        worst=scans[:large],
        others=scans[large:],
    )


def _three_planes(review: Review, name: str, lossy: bool) -> Strip | None:
    planes = review.thumbnail(name) if name else None
    return strip_of([Panel(planes[plane], plane) for plane in PLANES], lossy) if planes else None


def _counts(qc: pd.DataFrame) -> pd.DataFrame:
    """Sites by diagnoses; scans that lack either count under ""."""
    return qc.groupby(["site", "diagnosis"]).size().unstack(fill_value=0)


def _by_cause(findings: Iterable[Finding]) -> dict[tuple[str, str, str], list[str]]:
    """One mistake made in a thousand files is one entry, with all their names."""
    places: dict[tuple[str, str, str], list[str]] = {}
    for finding in findings:
        cause = (finding.severity, finding.problem, finding.remedy)
        places.setdefault(cause, []).append(finding.where)
    return places


def _outline(template: Mapping[str, np.ndarray]) -> str:
    small = Image.fromarray(side_by_side([template[plane] for plane in PLANES]))
    size = (_OUTLINE_WIDTH, round(_OUTLINE_WIDTH * small.height / small.width))
    inside = np.asarray(small.resize(size, Image.Resampling.BICUBIC)) > _OUTLINE_LEVEL
    edge = (inside != np.roll(inside, 2, axis=0)) | (inside != np.roll(inside, 2, axis=1))
    return picture_uri(edge[..., None] * np.array(_OUTLINE_RGBA, np.uint8))
