"""Probabilities that mean what they say."""

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

CALIBRATION_BINS = 10


def fit_temperature(logits: np.ndarray, labels: np.ndarray, equal_prior: bool = False) -> float:
    """Find the divisor of held-out logits that minimises their cross-entropy.

    With ``equal_prior`` every class counts the same. The labels are softened by one scan's worth
    (Platt, 1999): a small set with no mistake in it would otherwise ask for infinite confidence.
    """
    scans, classes = logits.shape
    wanted = (np.eye(classes)[labels] * scans + 1 / classes) / (scans + 1)
    wanted *= _scan_weights(labels, equal_prior)[:, None]
    spread = float(logits.std(axis=1).mean()) or 1.0

    def cross_entropy(log_temperature: float) -> float:
        scaled = logits.astype(float) / (spread * np.exp(log_temperature))
        return -float((wanted * log_softmax(scaled, axis=1)).sum())

    best = minimize_scalar(cross_entropy, bounds=(-4, 4), method="bounded")
    return spread * float(np.exp(best.x))


def reliability(
    probabilities: np.ndarray, labels: np.ndarray, equal_prior: bool = False
) -> np.ndarray:
    """Give rows of (scans, mean top probability, accuracy) for each tenth that holds a scan."""
    confidence, weights = probabilities.max(axis=1), _scan_weights(labels, equal_prior)
    right = probabilities.argmax(axis=1) == labels
    bins = np.minimum((confidence * CALIBRATION_BINS).astype(int), CALIBRATION_BINS - 1)
    rows = []
    for members in (bins == number for number in np.unique(bins)):
        means = np.average([confidence[members], right[members]], 1, weights[members])
        rows.append((weights[members].sum(), *means))
    return np.array(rows)


def expected_calibration_error(
    probabilities: np.ndarray, labels: np.ndarray, equal_prior: bool = False
) -> float:
    scans, confidence, accuracy = reliability(probabilities, labels, equal_prior).T
    return float(np.average(np.abs(confidence - accuracy), weights=scans))


def _scan_weights(labels: np.ndarray, equal_prior: bool) -> np.ndarray:
    """Weigh each scan, with a mean of 1."""
    weights = 1 / np.bincount(labels)[labels] if equal_prior else np.ones(len(labels))
    return weights / weights.mean()
