"""Probabilities that mean what they say, and the confidence below which not to answer."""

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

CALIBRATION_BINS = 10


def fit_temperature(logits: np.ndarray, labels: np.ndarray) -> float:
    """The divisor of held-out logits that minimises their cross-entropy. It changes no ranking.

    The labels are softened by one scan's worth (Platt, 1999): a small set with no mistake in it
    would otherwise ask for infinite confidence.
    """
    scans, classes = logits.shape
    wanted = (np.eye(classes)[labels] * scans + 1 / classes) / (scans + 1)
    spread = float(logits.std(axis=1).mean()) or 1.0

    def cross_entropy(log_temperature: float) -> float:
        scaled = logits.astype(float) / (spread * np.exp(log_temperature))
        return -float((wanted * log_softmax(scaled, axis=1)).sum())

    best = minimize_scalar(cross_entropy, bounds=(-4, 4), method="bounded")
    return spread * float(np.exp(best.x))


def confidence_threshold(probabilities: np.ndarray, labels: np.ndarray, error: float) -> float:
    """The lowest top probability down to which held-out scans are wrong at most at this rate.

    One more mistake than was seen is assumed, since the threshold is picked on the scans that
    judge it. If no threshold is good enough the result is 1, and no scan is answered.
    """
    confidence = probabilities.max(axis=1)
    order = np.argsort(-confidence, kind="stable")
    mistakes = np.cumsum(probabilities.argmax(axis=1)[order] != labels[order])
    (good,) = np.nonzero((mistakes + 1) / np.arange(2, len(order) + 2) <= error)
    return float(confidence[order[good[-1]]]) if len(good) else 1.0


def reliability(probabilities: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Rows of (scans, mean top probability, accuracy) for each tenth that holds a scan."""
    confidence = probabilities.max(axis=1)
    right = probabilities.argmax(axis=1) == labels
    bins = np.minimum((confidence * CALIBRATION_BINS).astype(int), CALIBRATION_BINS - 1)
    members = [bins == at for at in np.unique(bins)]
    return np.array([(m.sum(), confidence[m].mean(), right[m].mean()) for m in members])


def expected_calibration_error(probabilities: np.ndarray, labels: np.ndarray) -> float:
    scans, confidence, accuracy = reliability(probabilities, labels).T
    return float(np.average(np.abs(confidence - accuracy), weights=scans))
