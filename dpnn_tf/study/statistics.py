"""Scores, and their uncertainty when people and not scans are what is independent.

Each score takes ``weights`` ``[resamples, scans]``, how often each scan was drawn, and gives one
value per resample. It is NaN where it is undefined.
"""

from collections.abc import Sequence

import numpy as np

RESAMPLES = 2000
_Z_95 = 1.959964

Interval = tuple[float, float]


def _ratio(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    return numerator / np.where(denominator > 0, denominator, np.nan)


def accuracy(probabilities: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Compute the share of scans whose likeliest class is right."""
    return _ratio(weights @ (probabilities.argmax(axis=1) == labels), weights.sum(axis=1))


def balanced_accuracy(
    probabilities: np.ndarray, labels: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Average the true positive rates of the classes that occur, if there are two or more."""
    if len(np.unique(labels)) < 2:
        return np.full(len(weights), np.nan)
    rates = [accuracy(probabilities, labels, weights * (labels == c)) for c in np.unique(labels)]
    return np.mean(rates, axis=0)


def auc(scores: np.ndarray, is_positive: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Compute the area under the ROC curve, in which a tie counts half."""
    order = np.argsort(scores)
    _, ties = np.unique(scores[order], return_index=True)
    ordered = weights[:, order]
    positive = np.add.reduceat(ordered * is_positive[order], ties, axis=1)
    negative = np.add.reduceat(ordered * ~is_positive[order], ties, axis=1)
    outranked = np.cumsum(negative, axis=1) - negative / 2
    return _ratio((positive * outranked).sum(axis=1), positive.sum(axis=1) * negative.sum(axis=1))


def macro_auc(probabilities: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Average the AUC of each class that occurs against the rest."""
    areas = [auc(probabilities[:, c], labels == c, weights) for c in np.unique(labels)]
    return np.mean(areas, axis=0)


SCORES = {"accuracy": accuracy, "balanced_accuracy": balanced_accuracy, "macro_auc": macro_auc}


def bootstrap_weights(people: Sequence[str]) -> np.ndarray:
    """Give a row of ones, for the sample itself, and then a row for each resample of people.

    The same people get the same draws, which pairs two methods' scores.
    """
    names, person_of_scan = np.unique(np.asarray(people, str), return_inverse=True)
    chances = np.full(len(names), 1 / len(names))
    draws = np.random.default_rng(0).multinomial(len(names), chances, RESAMPLES)
    return np.vstack([np.ones(len(names)), draws])[:, person_of_scan]


def estimate(scores: np.ndarray) -> tuple[float | None, Interval | None]:
    """Turn the scores under `bootstrap_weights` into a value and its 95% percentile interval.

    There is no interval if the resamples all agree, as without any mistake: it would claim
    certainty.
    """
    if not np.isfinite(scores[0]):
        return None, None
    resampled = scores[1:][np.isfinite(scores[1:])]
    if len(np.unique(resampled)) < 2:
        return float(scores[0]), None
    low, high = np.quantile(resampled, [0.025, 0.975])
    return float(scores[0]), (float(low), float(high))


def wilson_interval(proportion: float, people: float) -> Interval:
    """Compute the 95% score interval, which holds at 0%, at 100% and for few people."""
    slack = _Z_95**2 / people
    centre = (proportion + slack / 2) / (1 + slack)
    half = np.sqrt(slack * proportion * (1 - proportion) + slack**2 / 4) / (1 + slack)
    return max(float(centre - half), 0.0), min(float(centre + half), 1.0)
