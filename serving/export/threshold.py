"""The top probability below which a model does not answer, and the promise that goes with it."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import betaincinv

BOUND_CONFIDENCE = 0.8
"""Of the upper bound on the error rate. It keeps the promise in over 80% of cohorts, although the
threshold is chosen on the scans that judge it."""

_BELOW_ONE = 1 - 1e-6


@dataclass(frozen=True)
class Threshold:
    confidence: float
    """The least top probability that is answered. 1 means that no scan is."""
    target_error: float
    attainable_error: float | None = None
    """The lowest error rate that the held-out scans can show at any threshold."""

    @classmethod
    def fit(
        cls, probabilities: np.ndarray, labels: np.ndarray, people: np.ndarray, target_error: float
    ) -> Self:
        """Find the lowest threshold at which held-out scans show an error rate within the target.

        To show a rate is to have Clopper and Pearson's upper bound below it. The scans of one
        person count as one scan together.
        """
        _, person_of, scans_of = np.unique(people, return_inverse=True, return_counts=True)
        confidence = probabilities.max(axis=1)
        order = np.argsort(-confidence, kind="stable")
        weights = 1 / scans_of[person_of][order]
        wrong = (probabilities.argmax(axis=1) != labels)[order]
        errors, correct = np.cumsum(weights * wrong), np.cumsum(weights * ~wrong)
        bounds = betaincinv(errors + 1, np.maximum(correct, 1e-9), BOUND_CONFIDENCE)
        thresholds = np.minimum(confidence[order], _BELOW_ONE)
        # A threshold cannot part scans of equal confidence.
        is_last_of_equals = np.append(np.diff(thresholds) < 0, True)
        thresholds, bounds = thresholds[is_last_of_equals], bounds[is_last_of_equals]
        lowest = thresholds[bounds <= target_error].min(initial=1.0)
        return cls(float(lowest), target_error, math.ceil(100 * bounds.min()) / 100)

    @property
    def answers(self) -> bool:
        return self.confidence < 1

    @property
    def reason(self) -> str:
        """What is said of a scan that falls short."""
        rate = f"an error rate of {100 * self.target_error:g}% among answered scans"
        if self.answers:
            return (
                f"The top probability is below {self.confidence:.3f}, the threshold set for {rate}."
            )
        reason = f"This model answers no scan: its training cohort could not show {rate}."
        if self.attainable_error is not None:
            reason += f" It can show {self.attainable_error:.0%}."
        return reason
