"""metrics.json: the paper's table and the overall scores, from a predictions table alone."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any, ClassVar

import pandas as pd
from pydantic import Field

from data_tools.base.schema import Section, Stored
from dpnn_tf.methods.calibration import expected_calibration_error
from dpnn_tf.study import statistics
from dpnn_tf.study.predictions import as_arrays, not_refused, of_the_classes, probability_columns
from dpnn_tf.study.statistics import Interval

METRICS_FILE = "metrics.json"
RATES = ("tpr", "tnr", "ppv", "npv")
NO_SITE = "(no site)"

_PD = re.compile(r"i?pd|ips|(idiopathic |morbus )?parkinson(\W?s)?( disease)?", re.IGNORECASE)
_ATYPICAL = re.compile(
    r"(msa|psp|cbd|cbs|dlb)(?![a-z]{3})|multiple system|progressive supranuclear|corticobasal",
    re.IGNORECASE,
)


class ClassMetrics(Section):
    """One class against the rest. A rate with no scan in its denominator is None."""

    tpr: float | None
    tnr: float | None
    ppv: float | None
    npv: float | None
    counts: dict[str, tuple[int, int]]
    """Each rate's numerator and denominator, in scans."""
    intervals: dict[str, Interval | None]
    """At 95%: Wilson's for the rates, with people as the sample size; bootstrapped for ``auc``."""
    auc: float | None = None
    people: dict[str, int] = Field(default_factory=dict)
    """How many people each rate's denominator holds."""


class Scores(Section):
    """Over the scans that were not refused. An indeterminate scan counts as its likeliest class."""

    scans: int
    refused: int
    accuracy: float | None
    balanced_accuracy: float | None
    """Over the classes that occur. With only one, this and the AUC are None."""
    macro_auc: float | None
    intervals: dict[str, Interval | None]
    """95% bootstrap intervals of the three, resampled by person."""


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
    expected_calibration_error: float | None
    answered: float | None
    """The share of all scans, refused ones included, whose status is ``ok``."""
    accuracy_when_answered: float | None
    by_site: dict[str, Scores]
    balanced_calibration_error: float | None = None
    """The expected calibration error were the classes equally common."""
    atypical: ClassMetrics | None = None
    """The `atypical_classes` together against PD."""
    other_groups: dict[str, GroupAnswers] = Field(default_factory=dict)
    undiagnosed: int = 0
    """Scans without a diagnosis, which have a prediction and no score."""


def compute_metrics(predictions: pd.DataFrame, classes: Sequence[str]) -> Metrics:
    """Score a predictions table. Without a scan of any class, every score is None."""
    table, others = of_the_classes(predictions), predictions[predictions["role"] == "other"]
    scored, answered = not_refused(table), table[table["status"] == "ok"]
    pairs = Counter(zip(scored["diagnosis"], scored["predicted"], strict=True))
    sites = table.groupby(table["site"].replace("", NO_SITE)) if any(table["site"]) else ()
    right = answered["predicted"] == answered["diagnosis"]
    return Metrics(
        **dict(compute_scores(table, classes)),
        per_class={name: _class_metrics(scored, name) for name in classes},
        atypical=_atypical_metrics(scored, classes),
        confusion={name: {other: pairs[name, other] for other in classes} for name in classes},
        expected_calibration_error=_calibration_error(scored, classes, equal_prior=False),
        balanced_calibration_error=_calibration_error(scored, classes, equal_prior=True),
        answered=len(answered) / len(table) if len(table) else None,
        accuracy_when_answered=right.mean() if len(answered) else None,
        by_site={site: compute_scores(rows, classes) for site, rows in sites},
        other_groups={
            name: group_answers(rows, classes) for name, rows in others.groupby("diagnosis")
        },
        undiagnosed=int((predictions["role"] == "undiagnosed").sum()),
    )


def compute_scores(table: pd.DataFrame, classes: Sequence[str]) -> Scores:
    """Compute the three overall scores of some rows, all of which are of the classes."""
    scored = not_refused(table)
    values: dict[str, Any] = dict.fromkeys(statistics.SCORES)
    intervals: dict[str, Interval | None] = dict.fromkeys(statistics.SCORES)
    if len(scored):
        arrays = as_arrays(scored, classes)
        weights = statistics.bootstrap_weights(scored["person"])
        for name, score in statistics.SCORES.items():
            values[name], intervals[name] = statistics.estimate(score(*arrays, weights))
    return Scores(scans=len(table), refused=len(table) - len(scored), intervals=intervals, **values)


def group_answers(table: pd.DataFrame, classes: Sequence[str]) -> GroupAnswers:
    """Count the answers that some rows were given."""
    answers = table.loc[table["status"] == "ok", "predicted"]
    return GroupAnswers(
        scans=len(table),
        refused=len(table) - len(not_refused(table)),
        given={name: int((answers == name).sum()) for name in classes},
    )


def atypical_classes(classes: Sequence[str]) -> list[str]:
    """List the atypical parkinsonian syndromes, if there are several and one class is PD."""
    atypical = [name for name in classes if _ATYPICAL.match(name)]
    if len(atypical) < 2 or sum(bool(_PD.fullmatch(name)) for name in classes) != 1:
        return []
    return atypical


def _calibration_error(
    scored: pd.DataFrame, classes: Sequence[str], equal_prior: bool
) -> float | None:
    if not len(scored):
        return None
    return expected_calibration_error(*as_arrays(scored, classes), equal_prior)


def _class_metrics(scored: pd.DataFrame, name: str) -> ClassMetrics:
    has, called = scored["diagnosis"] == name, scored["predicted"] == name
    return _two_class_metrics(has, called, scored[f"p_{name}"], scored["person"])


def _atypical_metrics(scored: pd.DataFrame, classes: Sequence[str]) -> ClassMetrics | None:
    atypical = atypical_classes(classes)
    if not atypical:
        return None
    (typical,) = filter(_PD.fullmatch, classes)
    rows = scored[scored["diagnosis"].isin([typical, *atypical])]
    has, called = rows["diagnosis"].isin(atypical), rows["predicted"].isin(atypical)
    probability = rows[probability_columns(atypical)].sum(axis=1)
    return _two_class_metrics(has, called, probability, rows["person"])


def _two_class_metrics(
    has: pd.Series, called: pd.Series, probability: pd.Series, person: pd.Series
) -> ClassMetrics:
    values: dict[str, Any] = dict.fromkeys([*RATES, "auc"])
    intervals: dict[str, Interval | None] = dict.fromkeys(values)
    counts, people = {}, {}
    for rate, among in zip(RATES, (has, ~has, called, ~called), strict=True):
        right, total = int((has == called)[among].sum()), int(among.sum())
        counts[rate], people[rate] = (right, total), person[among].nunique()
        if total:
            values[rate] = right / total
            intervals[rate] = statistics.wilson_interval(right / total, people[rate])
    if len(person):
        weights = statistics.bootstrap_weights(person)
        areas = statistics.auc(probability.to_numpy(float), has.to_numpy(bool), weights)
        values["auc"], intervals["auc"] = statistics.estimate(areas)
    return ClassMetrics(**values, counts=counts, people=people, intervals=intervals)
