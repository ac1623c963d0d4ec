"""Calibrating probabilities, and measuring how well they are calibrated."""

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
    wanted *= scan_weights(labels, equal_prior)[:, None]
    spread = float(logits.std(axis=1).mean()) or 1.0

    def cross_entropy(log_temperature: float) -> float:
        scaled = logits.astype(float) / (spread * np.exp(log_temperature))
        return -float((wanted * log_softmax(scaled, axis=1)).sum())

    best = minimize_scalar(cross_entropy, bounds=(-4, 4), method="bounded")
    return spread * float(np.exp(best.x))


def confidence_bins(probabilities: np.ndarray) -> np.ndarray:
    """Give the number of the tenth in which each scan's top probability lies."""
    tenths = (probabilities.max(axis=1) * CALIBRATION_BINS).astype(int)
    return np.minimum(tenths, CALIBRATION_BINS - 1)


def expected_calibration_error(
    probabilities: np.ndarray, labels: np.ndarray, equal_prior: bool = False
) -> float:
    """Average the gap between top probability and accuracy over the `confidence_bins`."""
    gaps = probabilities.max(axis=1) - (probabilities.argmax(axis=1) == labels)
    of_bins = np.bincount(confidence_bins(probabilities), gaps * scan_weights(labels, equal_prior))
    return float(np.abs(of_bins).sum() / len(labels))


def scan_weights(labels: np.ndarray, equal_prior: bool) -> np.ndarray:
    """Weigh each scan, with a mean of 1. With ``equal_prior`` every class weighs the same."""
    weights = 1 / np.bincount(labels)[labels] if equal_prior else np.ones(len(labels))
    return weights / weights.mean()
