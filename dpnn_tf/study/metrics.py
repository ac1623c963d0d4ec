"""metrics.json: the paper's table and the overall scores, from a predictions table alone."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from pydantic import Field

from data_tools.base.schema import Section, Stored
from dpnn_tf.methods.calibration import expected_calibration_error
from dpnn_tf.study import statistics
from dpnn_tf.study.predictions import as_arrays, of_the_classes
from dpnn_tf.study.statistics import Interval

METRICS_FILE = "metrics.json"
RATES = ("tpr", "tnr", "ppv", "npv")


class ClassMetrics(Section):
    """One class against the rest. A rate with no scan in its denominator is None."""

    tpr: float | None
    tnr: float | None
    ppv: float | None
    npv: float | None
    counts: dict[str, tuple[int, int]]
    """Each rate's numerator and denominator, in scans."""
    intervals: dict[str, Interval | None]
    """95% Wilson intervals, with the number of subjects as the sample size."""


class Scores(Section):
    """Over the scans that were not refused. An indeterminate scan counts as its likeliest class."""

    scans: int
    refused: int
    accuracy: float | None
    balanced_accuracy: float | None
    macro_auc: float | None
    intervals: dict[str, Interval | None]
    """95% bootstrap intervals of the three, resampled by subject."""


class GroupAnswers(Section):
    """What became of the scans of a diagnosis that is none of the classes."""

    scans: int
    refused: int
    given: dict[str, int]
    """By class, the scans that were given it with the status ``ok``."""


class Metrics(Scores, Stored):
    """The scores are of the scans of the classes alone."""

    KIND: ClassVar[str] = "study"
    NEWEST_FORMAT: ClassVar[int] = 2

    format_version: int = 2
    per_class: dict[str, ClassMetrics]
    confusion: dict[str, dict[str, int]]
    """By diagnosis, then by prediction."""
    expected_calibration_error: float
    answered: float
    """The share of all scans, refused ones included, whose status is ``ok``."""
    accuracy_when_answered: float | None
    by_site: dict[str, Scores]
    balanced_calibration_error: float | None = None
    """The expected calibration error were the classes equally common. None in format 1."""
    other_groups: dict[str, GroupAnswers] = Field(default_factory=dict)
    undiagnosed: int = 0
    """Scans without a diagnosis, which have a prediction and no score."""


def compute_metrics(predictions: pd.DataFrame, classes: Sequence[str]) -> Metrics:
    """Score a predictions table, in which at least one scan of a class was not refused."""
    table, others = of_the_classes(predictions), predictions[predictions["role"] == "other"]
    scored, answered = _scored(table), table[table["status"] == "ok"]
    confusion = pd.crosstab(scored["diagnosis"], scored["predicted"])
    confusion = confusion.reindex(index=classes, columns=classes, fill_value=0)
    sites = table.groupby(table["site"].replace("", "(no site)")) if any(table["site"]) else ()
    return Metrics(
        **_scores(table, classes),
        per_class={name: _class_metrics(scored, name) for name in classes},
        confusion=confusion.to_dict("index"),
        expected_calibration_error=expected_calibration_error(*as_arrays(scored, classes)),
        answered=len(answered) / len(table),
        accuracy_when_answered=_defined((answered["predicted"] == answered["diagnosis"]).mean()),
        by_site={site: Scores(**_scores(rows, classes)) for site, rows in sites},
        balanced_calibration_error=expected_calibration_error(
            *as_arrays(scored, classes), equal_prior=True
        ),
        other_groups={
            name: _group_answers(rows, classes) for name, rows in others.groupby("diagnosis")
        },
        undiagnosed=int((predictions["role"] == "undiagnosed").sum()),
    )


def _group_answers(table: pd.DataFrame, classes: Sequence[str]) -> GroupAnswers:
    answers = table.loc[table["status"] == "ok", "predicted"]
    return GroupAnswers(
        scans=len(table),
        refused=len(table) - len(_scored(table)),
        given={name: int((answers == name).sum()) for name in classes},
    )


def _scored(table: pd.DataFrame) -> pd.DataFrame:
    return table[table["status"] != "refused"]


def _defined(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None


def _scores(table: pd.DataFrame, classes: Sequence[str]) -> dict[str, Any]:
    scored = _scored(table)
    values: dict[str, Any] = dict.fromkeys(statistics.SCORES)
    intervals: dict[str, Interval | None] = dict.fromkeys(statistics.SCORES)
    if len(scored):
        arrays = as_arrays(scored, classes)
        resamples = statistics.resample_subjects(scored["subject"].tolist())
        for name, score in statistics.SCORES.items():
            values[name] = _defined(score(*arrays, np.ones((1, len(scored))))[0])
            intervals[name] = statistics.percentile_interval(score(*arrays, resamples))
    counts = {"scans": len(table), "refused": len(table) - len(scored)}
    return {**counts, **values, "intervals": intervals}


def _class_metrics(table: pd.DataFrame, name: str) -> ClassMetrics:
    has, called = table["diagnosis"] == name, table["predicted"] == name
    rates: dict[str, Any] = {}
    counts, intervals = {}, {}
    for rate, among in zip(RATES, (has, ~has, called, ~called), strict=True):
        right, total = counts[rate] = int((has == called)[among].sum()), int(among.sum())
        rates[rate] = right / total if total else None
        subjects = table.loc[among, "subject"].nunique()
        intervals[rate] = statistics.wilson_interval(right / total, subjects) if total else None
    return ClassMetrics(**rates, counts=counts, intervals=intervals)
