"""Two-sided p-values. The scans of one person count as one observation together."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import stats

PERMUTATIONS = 9999
_LEAST_EXPECTED = 5
"""Below this count in a cell, the chi-squared distribution is not to be relied on."""


def mcnemar_test(gains: np.ndarray, people: np.ndarray) -> float:
    """Test exactly whether two methods are equally often right.

    ``gains`` is 1 for a scan that only the second has right, -1 if only the first has, and else 0.
    Either sign of a person's total is equally likely, which for one scan each is McNemar's test.
    """
    totals = _per_person(gains, people).astype(int)
    chances = np.ones(1)
    for size in np.abs(totals[totals != 0]):
        chances = (np.pad(chances, (2 * size, 0)) + np.pad(chances, (0, 2 * size))) / 2
    outcomes = np.arange(len(chances)) - len(chances) // 2
    return min(float(chances[np.abs(outcomes) >= abs(totals.sum())].sum()), 1.0)


def permutation_test(gains: np.ndarray, people: np.ndarray) -> float:
    """Test whether weighted ``gains`` sum to zero, by swapping the methods for random people."""
    totals = _per_person(gains, people)
    totals = totals[totals != 0]
    signs = np.random.default_rng(0).choice([-1.0, 1.0], (PERMUTATIONS, len(totals)))
    as_large = np.abs(signs @ totals) >= abs(totals.sum()) - 1e-12
    return (int(as_large.sum()) + 1) / (PERMUTATIONS + 1)


def delong_test(
    first: np.ndarray,
    second: np.ndarray,
    labels: np.ndarray,
    people: np.ndarray,
    averaged: Sequence[int],
) -> float | None:
    """Test whether two methods' probabilities have the same mean AUC over the classes ``averaged``.

    This is DeLong's test, with each person's scans summed as Obuchowski does for clustered data.
    It is None where the difference has no variance to go by.
    """
    difference, deviations = 0.0, np.zeros(len(labels))
    for label in averaged:
        is_positive = labels == label
        gaps = _placements(second[:, label], is_positive)
        gaps -= _placements(first[:, label], is_positive)
        difference += gaps[is_positive].mean()
        for side in (is_positive, ~is_positive):
            count = len(set(people[side]))
            if count < 2:
                return None
            unbiased = np.sqrt(count / (count - 1))
            deviations[side] += unbiased * (gaps[side] - gaps[side].mean()) / side.sum()
    error = np.linalg.norm(_per_person(deviations, people))
    if error < 1e-12:
        return None
    return float(2 * stats.norm.sf(abs(difference) / error))


def association_test(values: pd.Series, groups: pd.Series) -> float | None:
    """Test whether a covariate, with one value a person, differs between groups.

    Numbers get Kruskal and Wallis's test, and words the chi-squared test. In a table with small
    counts, its p-value comes from random tables with the same margins.
    """
    groups, values = groups[values.notna()], values.dropna()
    if values.nunique() < 2 or groups.nunique() < 2:
        return None
    if pd.api.types.is_numeric_dtype(values):
        return float(stats.kruskal(*(part for _, part in values.groupby(groups))).pvalue)
    counts = stats.contingency.crosstab(values.to_numpy(str), groups.to_numpy(str)).count
    test = stats.chi2_contingency(counts, correction=False)
    expected = test.expected_freq
    if expected.min() >= _LEAST_EXPECTED:
        return float(test.pvalue)
    tables = stats.random_table(counts.sum(axis=1), counts.sum(axis=0), seed=0).rvs(PERMUTATIONS)
    as_large = ((tables - expected) ** 2 / expected).sum(axis=(1, 2)) >= test.statistic - 1e-9
    return (int(as_large.sum()) + 1) / (PERMUTATIONS + 1)


def _per_person(values: np.ndarray, people: np.ndarray) -> np.ndarray:
    _, person_of_scan = np.unique(people, return_inverse=True)
    return np.bincount(person_of_scan, values)


def _placements(scores: np.ndarray, is_positive: np.ndarray) -> np.ndarray:
    """Give, for each scan, the share of the other side's scans that it is rightly ordered with."""
    below = stats.rankdata(scores)
    for side in (is_positive, ~is_positive):
        below[side] = (below[side] - stats.rankdata(scores[side])) / (~side).sum()
    return np.where(is_positive, below, 1 - below)
