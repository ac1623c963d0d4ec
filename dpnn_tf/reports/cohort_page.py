"""cohort.html: what `prepare` found, and every scan, worst first.

Every `prepare` pays for this page, so it imports no plotting library and draws the slices that
were saved on the way. The template's outline is one picture, laid over all of them.
"""

from collections.abc import Hashable, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image
from scipy.ndimage import binary_fill_holes

from data_tools.base.findings import Finding
from data_tools.prepare.review import PLANES, TEMPLATE_THUMBNAIL, Review
from data_tools.records.index import INDEX_FILE, OUTDATED_FILE, Index
from dpnn_tf.reports.rendering import write_page
from dpnn_tf.reports.strips import Panel, Strip, picture_uri, side_by_side, strip_of

COHORT_PAGE = "cohort.html"

FEWEST_LARGE, MOST_LARGE = 4, 20
"""How many of the worst scans are drawn large, with all their scores."""
_OUTLINE_LEVEL = 75
_OUTLINE_WIDTH = 700
_OUTLINE_RGBA = (255, 176, 46, 200)


def write_cohort_page(folder: Path) -> Path:
    """Draw the page of the last `prepare` in ``folder``, finished or not, and return its path."""
    review = Review.open(folder)
    errors = sum(finding.severity == "error" for finding in review.findings)
    is_ready = not errors and (folder / INDEX_FILE).exists()
    is_outdated = (folder / OUTDATED_FILE).exists()
    index = Index.read(folder / INDEX_FILE) if is_ready and not is_outdated else None
    is_fdg = bool(review.qc["likeness"].notna().any())
    template = review.thumbnail(TEMPLATE_THUMBNAIL) if is_fdg else None
    qc = review.qc
    flagged = int((qc["status"] != "ok").sum())
    large = min(max(flagged, FEWEST_LARGE if is_fdg else 0), MOST_LARGE)
    scans = [
        row
        | {"strip": _three_planes(review, row["thumbnail"], lossy=rank >= large)}
        | {"tags": _tags(row)}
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
        errors=errors,
        outline=_outline(template) if template else None,
        worst=scans[:large],
        others=scans[large:],
    )


def _three_planes(review: Review, name: str, lossy: bool) -> Strip | None:
    planes = review.thumbnail(name) if name else None
    return strip_of([Panel(planes[plane], plane) for plane in PLANES], lossy) if planes else None


def _tags(row: Mapping[Hashable, Any]) -> list[str]:
    """List the names that the filter matches whole, so that "site A" is not any "a"."""
    tags = [row["subject"], row["diagnosis"] or "unlabelled", row["status"]]
    if row["site"]:
        tags += [row["site"], f"site {row['site']}"]
    return tags


def _counts(qc: pd.DataFrame) -> pd.DataFrame:
    """Count sites by diagnoses; scans that lack either count under ""."""
    return qc.groupby(["site", "diagnosis"]).size().unstack(fill_value=0)


def _by_cause(findings: Iterable[Finding]) -> dict[tuple[str, str, str], list[str]]:
    """Group the findings, so that one mistake made in a thousand files is one entry."""
    places: dict[tuple[str, str, str], list[str]] = {}
    for finding in findings:
        cause = (finding.severity, finding.problem, finding.remedy)
        places.setdefault(cause, []).append(finding.where)
    return places


def _outline(template: Mapping[str, np.ndarray]) -> str:
    """Draw the template's edge in each plane, laid out as a scan's planes are."""
    zoom = round(_OUTLINE_WIDTH / sum(template[plane].shape[1] for plane in PLANES))
    edges = side_by_side([_edge(template[plane], max(zoom, 1)) for plane in PLANES])
    return picture_uri(edges[..., None] * np.array(_OUTLINE_RGBA, np.uint8))


def _edge(plane: np.ndarray, zoom: int) -> np.ndarray:
    """Mark where the enlarged plane crosses the outline's level. Its border is no edge."""
    size = (zoom * plane.shape[1], zoom * plane.shape[0])
    enlarged = Image.fromarray(plane).resize(size, Image.Resampling.BICUBIC)
    brain = binary_fill_holes(np.asarray(enlarged) > _OUTLINE_LEVEL)
    inside = np.pad(brain, 1, mode="edge")
    return (inside[2:, 1:-1] != inside[:-2, 1:-1]) | (inside[1:-1, 2:] != inside[1:-1, :-2])
