"""report.html: a cross-validated run, an evaluation, or a comparison of several of either."""

from pathlib import Path
from typing import Any

from data_tools.base.parallel import ordered_map
from dpnn_tf.reports import cohort_tables, score_tables
from dpnn_tf.reports.brain_maps import Projections, evidence_scale
from dpnn_tf.reports.rendering import write_page
from dpnn_tf.reports.study_notices import notices_of
from dpnn_tf.reports.study_report import ClassPictures, StudyReport, overlay_of
from dpnn_tf.reports.table_cells import Table
from dpnn_tf.study.description import REPORT_FILE
from dpnn_tf.study.predictions import probability_columns

ANONYMOUS_REPORT_FILE = "report-anonymous.html"

_IDENTIFYING = ("subject", "path", "message", "site", "fold")
"""Of one scan. A fold's label is the sheet's own text, and may be the subject's ID."""


def write_study_page(report: StudyReport, anonymous: bool = False) -> Path:
    """Write the page of a study or a comparison, and return its path."""
    study = report.study
    table, scored, description = study.predictions, study.scored, study.description
    listed = table.assign(confidence=table[probability_columns(description.classes)].max(axis=1))
    if anonymous:
        listed = listed.assign(**dict.fromkeys(_IDENTIFYING, ""))
    wrong = listed.loc[scored.index[scored["predicted"] != scored["diagnosis"]]]
    means = {description.classes[at]: arrays for at, arrays in report.maps.classes.items()}
    return write_page(
        report.folder / (ANONYMOUS_REPORT_FILE if anonymous else REPORT_FILE),
        "study.html",
        anonymous=anonymous,
        simulated=any(each.description.simulated for each in report.studies.values()),
        report=report,
        description=description,
        metrics=study.metrics,
        scored=len(scored),
        subjects=scored["person"].nunique(),
        folds=scored["fold"].nunique(),
        notices=notices_of(study),
        tables={table.name: table for table in _tables(report, anonymous) if table.rows},
        mistakes=wrong.sort_values("confidence", ascending=False, kind="stable").to_dict("index"),
        refused=listed[listed["status"] == "refused"].to_dict("records"),
        maps=ClassPictures.of(means, description) if means else None,
        mapped=list(means),
        drawn=_drawn_mistakes(report),
    )


def _tables(report: StudyReport, anonymous: bool) -> list[Table]:
    study = report.study
    tables = [
        cohort_tables.participants_table(study),
        cohort_tables.flow_table(study),
        cohort_tables.answers_table(study, shared=anonymous),
        score_tables.overall_table(report.studies, shared=False),
        score_tables.class_table(report.studies, shared=False),
        score_tables.confounding_table(study),
        score_tables.site_table(study),
        score_tables.subgroup_table(study, with_sites=False),
    ]
    if report.comparison:
        tables.append(score_tables.difference_table(report.comparison))
    return tables


def _drawn_mistakes(report: StudyReport) -> dict[str, Any]:
    """Draw the mistakes on scales of their own, since a scan departs further than a mean does."""
    maps, description = report.maps, report.study.description
    if not maps.mistakes:
        return {"pictures": {}}
    overlays = list(ordered_map(lambda of: overlay_of(of, description), maps.mistakes.values()))
    scale = evidence_scale(overlays)
    strips = ordered_map(lambda overlay: overlay.strip(scale), overlays)
    pictures = {row: {"Attribution": s} for row, s in zip(maps.mistakes, strips, strict=True)}
    shown = {row: of["projection"] for row, of in maps.mistakes.items() if "projection" in of}
    if shown:
        typical = [of["projection"] for of in maps.classes.values() if "projection" in of]
        projections = Projections.fitted(typical or [*shown.values()], [*shown.values()])
        for row, projection in shown.items():
            pictures[row] = {"Projection": projections.strip(projection, most=1), **pictures[row]}
    return {"scale": scale, "pictures": pictures}
