"""Scores, and their uncertainty when subjects and not scans are what is independent.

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
    return _ratio(weights @ (probabilities.argmax(axis=1) == labels), weights.sum(axis=1))


def balanced_accuracy(
    probabilities: np.ndarray, labels: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """The mean true positive rate of the classes that occur."""
    rates = [accuracy(probabilities, labels, weights * (labels == c)) for c in np.unique(labels)]
    return np.mean(rates, axis=0)


def macro_auc(probabilities: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The mean area under the ROC curve of each class that occurs against the rest."""
    areas = []
    for positive in np.unique(labels):
        order = np.argsort(probabilities[:, positive])
        _, ties = np.unique(probabilities[order, positive], return_index=True)
        ill, well = (
            np.add.reduceat((weights * group)[:, order], ties, axis=1)
            for group in (labels == positive, labels != positive)
        )
        outranked = np.cumsum(well, axis=1) - well / 2
        areas.append(_ratio((ill * outranked).sum(axis=1), ill.sum(axis=1) * well.sum(axis=1)))
    return np.mean(areas, axis=0)


SCORES = {"accuracy": accuracy, "balanced_accuracy": balanced_accuracy, "macro_auc": macro_auc}


def resample_subjects(subjects: Sequence[str]) -> np.ndarray:
    """Bootstrap weights. The same subjects get the same draws, which pairs two methods' scores."""
    names, subject_of_scan = np.unique(np.asarray(subjects, str), return_inverse=True)
    chances = np.full(len(names), 1 / len(names))
    draws = np.random.default_rng(0).multinomial(len(names), chances, RESAMPLES)
    return draws[:, subject_of_scan].astype(float)


def percentile_interval(resampled: np.ndarray) -> Interval | None:
    """None if the resamples all agree, as without any mistake: that shows no certainty."""
    defined = resampled[np.isfinite(resampled)]
    if len(np.unique(defined)) < 2:
        return None
    low, high = np.quantile(defined, [0.025, 0.975])
    return float(low), float(high)


def wilson_interval(proportion: float, subjects: int) -> Interval:
    """The 95% score interval, which stays honest at 0%, at 100% and for few subjects."""
    slack = _Z_95**2 / subjects
    centre = (proportion + slack / 2) / (1 + slack)
    half = np.sqrt(slack * proportion * (1 - proportion) + slack**2 / 4) / (1 + slack)
    return max(float(centre - half), 0.0), min(float(centre + half), 1.0)
