"""report.html: a cross-validated run, an evaluation, or a comparison of several runs."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from data_tools.base.tables import read_table
from dpnn_tf.config import CONFIG_FILE, load_config
from dpnn_tf.methods.circumstances import Circumstances
from dpnn_tf.methods.table import Plan
from dpnn_tf.reports import charts
from dpnn_tf.reports.brain_maps import Overlay, Projections, evidence_scale
from dpnn_tf.reports.rendering import write_page
from dpnn_tf.study.comparison import COMPARISON_FILE, Comparison
from dpnn_tf.study.description import HISTORY_FILE, REPORT_FILE
from dpnn_tf.study.maps import StudyMaps
from dpnn_tf.study.predictions import as_arrays, of_the_classes, probability_columns
from dpnn_tf.study.results import Study
from dpnn_tf.study.statistics import RESAMPLES

ANONYMOUS_REPORT_FILE = "report-anonymous.html"

_IDENTIFYING = ("subject", "person", "path", "message", "site", "fold")
"""Of one scan. A fold's label is the sheet's own text, and may be the subject's ID."""


def write_study_page(folder: Path, anonymous: bool = False) -> Path:
    """A comparison's page has all methods in its tables, and the first one in detail."""
    file = folder / COMPARISON_FILE
    comparison = Comparison.read(file) if file.exists() else None
    names = comparison.methods if comparison else ("",)
    studies = {name: Study.open(folder / name) for name in names}
    study = studies[names[0]]
    table, classes = study.predictions, study.description.classes
    scored = of_the_classes(table[table["status"] != "refused"])
    arrays = as_arrays(scored, classes)

    listed = table.assign(confidence=table[probability_columns(classes)].max(axis=1))
    if anonymous:
        listed = listed.assign(**dict.fromkeys(_IDENTIFYING, ""))
    wrong = listed.loc[scored.index[scored["predicted"] != scored["diagnosis"]]]
    history = _history(study)
    return write_page(
        folder / (ANONYMOUS_REPORT_FILE if anonymous else REPORT_FILE),
        "study.html",
        anonymous=anonymous,
        simulated=study.description.simulated,
        comparison=comparison,
        studies=studies,
        description=study.description,
        metrics=study.metrics,
        subjects=scored["subject"].nunique(),
        roc=charts.roc_chart(*arrays, classes),
        calibration=charts.calibration_chart(study.calibration),
        learning=charts.learning_charts(history) if len(history) else [],
        mistakes=wrong.sort_values("confidence", ascending=False, kind="stable").to_dict("index"),
        refused=listed[listed["status"] == "refused"].to_dict("records"),
        maps=_drawn_maps(study),
        methods={name: _method(each) for name, each in studies.items()},
        folds=_folds(of_the_classes(table)),
        resamples=RESAMPLES,
    )


def _history(study: Study) -> pd.DataFrame:
    file = study.folder / HISTORY_FILE
    return read_table(file, ["job"]) if file.exists() else pd.DataFrame({"job": []})


def _method(study: Study) -> dict[str, Any] | None:
    """What the methods paragraph says of one method. An evaluation trained nothing."""
    if study.description.kind == "evaluation":
        return None
    config, description = load_config(study.folder / CONFIG_FILE), study.description
    if description.method_text:
        return {"config": config, "text": description.method_text}
    circumstances = Circumstances(
        description.modality,
        description.unlabelled_scans,
        pretrained_once="pretraining" in set(_history(study)["job"]),
    )
    method = Plan(config, description.baseline).entry.load()
    return {"config": config, "text": method.describe(config, circumstances)}


def _folds(table: pd.DataFrame) -> dict[str, Any]:
    """Folds that the sheet gave need not be stratified, so the page says it only if they are."""
    subjects = table.groupby(["fold", "diagnosis"])["subject"].nunique().unstack(fill_value=0)
    return {"count": len(subjects), "stratified": (subjects.max() - subjects.min()).max() <= 1}


def _drawn_maps(study: Study) -> dict[str, Any] | None:
    maps, description = StudyMaps.load(study.folder), study.description
    if not maps.classes:
        return None

    def overlay(arrays: dict[str, np.ndarray]) -> Overlay:
        return Overlay.of(
            arrays["volume"], arrays["attribution"], description.grid, description.modality
        )

    means = {description.classes[at]: arrays for at, arrays in maps.classes.items()}
    typical = {name: arrays["projection"] for name, arrays in means.items()}
    of_classes = Projections.fitted([*typical.values()], [*typical.values()])
    overlays = {name: overlay(arrays) for name, arrays in means.items() if "attribution" in arrays}
    scale = evidence_scale([*overlays.values()])
    drawn: dict[str, Any] = {
        "projections": of_classes,
        "typical": of_classes.strips(typical),
        "scale": scale,
        "attribution": {name: each.strip(scale) for name, each in overlays.items()},
        "mistakes": {},
    }
    if maps.mistakes:
        # One scan departs further than a mean does, so the mistakes share scales of their own.
        shown = {row: arrays["projection"] for row, arrays in maps.mistakes.items()}
        of_mistakes = Projections.fitted([*typical.values()], [*shown.values()])
        wrong = {row: overlay(arrays) for row, arrays in maps.mistakes.items()}
        drawn["mistakes_scale"] = scale = evidence_scale([*wrong.values()])
        drawn["mistakes"] = {
            row: (of_mistakes.strip(shown[row], most=1), wrong[row].strip(scale)) for row in wrong
        }
    return drawn
