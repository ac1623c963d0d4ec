"""Scores within subgroups: by each covariate, by site, and of first scans alone."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import pandas as pd

from dpnn_tf.study.context import Cuts
from dpnn_tf.study.covariates import (
    POOLED,
    described_covariates,
    first_scans,
    pool_rare,
    title_of,
    unit_of,
)
from dpnn_tf.study.metrics import Scores, compute_scores

EARLY_YEARS = 2.0
"""Disease is early below this duration, unless ``study.subgroups.duration`` says otherwise."""
MISSING = "not given"


@dataclass(frozen=True)
class Subgroup:
    factor: str
    level: str
    people: dict[str, int]
    """By class."""
    scores: Scores

    @property
    def size(self) -> int:
        return sum(self.people.values())


def score_subgroups(scored: pd.DataFrame, classes: Sequence[str], cuts: Cuts) -> list[Subgroup]:
    """Score each subgroup of the scans of the classes that were not refused.

    A covariate of numbers without ``cuts`` is cut near its median.
    """
    groups = []
    for name, values in described_covariates(scored).items():
        if pd.api.types.is_numeric_dtype(values):
            levels = dict(
                _ranges(values, cuts.get(name) or _usual_cut(name, values), unit_of(name))
            )
        else:
            names = pool_rare(values, scored["person"])
            order = sorted(names.dropna().unique(), key=lambda level: (level == POOLED, level))
            levels = {level: names == level for level in order}
        levels[MISSING] = values.isna() | levels.get(MISSING, False)
        found = [
            (title_of(name), level, scored[rows]) for level, rows in levels.items() if any(rows)
        ]
        if len(found) > 1:
            groups += found
    if scored["person"].duplicated().any():
        groups.append(("Follow-up", "first scans alone", first_scans(scored)))
    return [
        Subgroup(factor, level, _people(rows, classes), compute_scores(rows, classes))
        for factor, level, rows in groups
    ]


def _usual_cut(name: str, values: pd.Series) -> tuple[float]:
    """Round the median to two digits, or to as many more as it takes to part the values."""
    if name == "duration":
        return (EARLY_YEARS,)
    middle = values.median()
    if middle == values.min() < values.max():  # as in a column of 0 and 1
        middle = values[values > middle].min()
    for digits in range(2, 7):
        cut = float(f"{middle:.{digits}g}")
        if values.min() < cut <= values.max():
            break
    return (cut,)


def _ranges(values: pd.Series, cuts: Sequence[float], unit: str) -> Iterator[tuple[str, pd.Series]]:
    yield f"under {cuts[0]:g}{unit}", values < cuts[0]
    for low, high in pairwise(cuts):
        yield f"{low:g} to under {high:g}{unit}", (values >= low) & (values < high)
    yield f"{cuts[-1]:g}{unit} or more", values >= cuts[-1]


def _people(rows: pd.DataFrame, classes: Sequence[str]) -> dict[str, int]:
    counts = rows.drop_duplicates("person")["diagnosis"].value_counts()
    return {name: int(counts.get(name, 0)) for name in classes}
