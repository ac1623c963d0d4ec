"""The points of a calibration plot."""

from dataclasses import dataclass

import numpy as np

from data_tools.base.privacy import MIN_SUBJECTS_PER_GROUP
from dpnn_tf.methods.calibration import confidence_bins, scan_weights
from dpnn_tf.study.statistics import Interval, wilson_interval


@dataclass(frozen=True)
class CalibrationPoint:
    people: int
    confidence: float
    """The mean top probability."""
    accuracy: float
    interval: Interval


def calibration_points(
    probabilities: np.ndarray, labels: np.ndarray, people: np.ndarray, equal_prior: bool
) -> list[CalibrationPoint]:
    """Give a point for each tenth of the top probability, joined until it has five people.

    With ``equal_prior`` every class weighs the same, and an interval rests on the effective number
    of people under those weights.
    """
    if len(set(people)) < MIN_SUBJECTS_PER_GROUP:
        return []
    confidence, right = probabilities.max(axis=1), probabilities.argmax(axis=1) == labels
    weights, points = scan_weights(labels, equal_prior), []
    for members in _joined_bins(confidence_bins(probabilities), people):
        _, person_of_scan = np.unique(people[members], return_inverse=True)
        of_people = np.bincount(person_of_scan, weights[members])
        effective = of_people.sum() ** 2 / (of_people**2).sum()
        mean = float(np.average(confidence[members], weights=weights[members]))
        accuracy = float(np.average(right[members], weights=weights[members]))
        interval = wilson_interval(accuracy, effective)
        points.append(CalibrationPoint(len(of_people), mean, accuracy, interval))
    return points


def _joined_bins(bins: np.ndarray, people: np.ndarray) -> list[np.ndarray]:
    joined, waiting = [], np.zeros(len(bins), bool)
    for number in np.unique(bins):
        waiting = waiting | (bins == number)
        if len(set(people[waiting])) >= MIN_SUBJECTS_PER_GROUP:
            joined.append(waiting)
            waiting = np.zeros(len(bins), bool)
    joined[-1] |= waiting
    return joined
