"""The gate for FDG: a scan's regional uptake against that of the class that it is given.

Uptake is relative to the cortex. Its Mahalanobis distance from the class's mean is taken at three
levels. That of the tissue layers, given the lobes, notices another scanner. That of all the regions
notices an artefact or a one-sided disease. At that of the lobes, another disease is not lost among
the small regions. Whatever looks like more of the class's own pattern is removed first, so that
severe disease passes. A last test asks whether the scan is more like the other diagnoses.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar, Self

import numpy as np
import tensorflow as tf

from data_tools.base.privacy import MIN_SUBJECTS_PER_GROUP, SUBJECTS_PER_COMPONENT
from data_tools.scan.grid import Grid
from serving.card import UNFAMILIAR
from serving.export.gates.interface import Gate, Sample, held_out_distances, upper_limits
from serving.export.gates.uptake import (
    LAYERS,
    measure,
    pattern_parts,
    relative_to_cortex,
    selections,
)

MISS_RATES = (0.015, 0.0075, 0.015)
"""The share of ordinary scans that each level's distance may decline."""
MOST_TAKEN_FOR_OTHERS = 0.08
"""The share of patients that the examples of other diagnoses may cost."""
MOST_WORSENING = 3.0
"""A scan may exceed its class's difference from the other classes by this many times that."""

_LAYERS, _REGIONS, _LOBES = _LEVELS = range(3)
_MOST_COMPONENTS = 25
_POOLED_PEOPLE = 5
"""Each variance is shrunk towards the median one, as if by this many people."""


@dataclass(frozen=True)
class RegionalGate(Gate):
    """The arrays hold each level's scores padded with zeros, as many as there are measures."""

    REASONS: ClassVar = (
        f"{UNFAMILIAR} in its contrast and sharpness, as a scan from another scanner, "
        "reconstruction or hospital would be.",
        f"{UNFAMILIAR} in its regional uptake. It may show another disease, have an artefact, or "
        "be from another scanner or hospital.",
        f"{UNFAMILIAR} in the uptake of whole lobes or deep structures. It may show another "
        "disease, or be from another scanner or hospital.",
        "The scan is more like the training examples of other diagnoses than like any class.",
    )

    whitening: np.ndarray
    """``[levels, measures, scores]``: from uptake to standard normal scores within a class."""
    class_means: np.ndarray
    """``[classes, measures]``."""
    worsening: np.ndarray
    """``[levels, classes, 3, scores]``: the scores of each part of each class's pattern."""
    worsening_inverse: np.ndarray
    """``[levels, classes, scores, 3]``: fits those parts to scores."""
    other_means: np.ndarray
    """``[groups, measures]``, for the diagnoses that are none of the classes. There may be none."""
    typical: np.ndarray
    """The median of each level's distance."""

    @staticmethod
    def features(volumes: tf.Tensor, grid: Grid) -> tf.Tensor:
        return measure(volumes, grid)

    @classmethod
    def fit(cls, patients: Sample, others: Sample, grid: Grid) -> Self:
        estimate = partial(
            cls._estimate, classes=patients.labels.max() + 1, other_means=_other_means(others)
        )
        distances = held_out_distances(patients, estimate)
        limits = [upper_limits(distances[:, at], rate) for at, rate in enumerate(MISS_RATES)]
        limits.append(np.quantile(distances[:, -1], 1 - MOST_TAKEN_FOR_OTHERS).clip(min=1))
        return replace(
            estimate(patients.by_person()),
            limits=np.array(limits, np.float32),
            typical=np.median(distances[:, :-1], axis=0),
        )

    @classmethod
    def _estimate(cls, people: Sample, classes: int, other_means: np.ndarray) -> Self:
        uptake = relative_to_cortex(people.features).numpy().astype(float)
        members = [people.labels == label for label in range(classes)]
        means = np.array([uptake[rows].mean(axis=0) for rows in members])
        patterns = means - [uptake[~rows].mean(axis=0) for rows in members]
        residuals = uptake - means[people.labels]
        to_layers, to_regions, to_lobes = selections()
        to_both = np.hstack([to_lobes, to_layers])
        # The whitening is triangular, so its last scores are those of the layers given the lobes.
        by_level = [
            (to_both @ _whitening(residuals @ to_both))[:, -LAYERS:],
            to_regions @ _whitening(residuals @ to_regions),
            to_lobes @ _whitening(residuals @ to_lobes),
        ]
        whitening = np.array([np.pad(m, [(0, 0), (0, len(m) - m.shape[1])]) for m in by_level])
        worsening = (patterns[:, None] * pattern_parts()) @ whitening[:, None]
        worsening[_LAYERS] = 0
        typical = np.ones(len(_LEVELS))
        arrays = whitening, means, worsening, np.linalg.pinv(worsening), other_means, typical
        return cls(*(array.astype(np.float32) for array in arrays))

    def distances(self, features: tf.Tensor, classes: tf.Tensor) -> tf.Tensor:
        """Give each level's root mean square score, and the odds of another diagnosis."""
        uptake = relative_to_cortex(features)
        deviations = uptake - tf.gather(self.class_means, classes)
        squares = [self._squared_distance(deviations, classes, level) for level in _LEVELS]
        tests = [tf.sqrt(squares[level] / selections()[level].shape[1]) for level in _LEVELS]
        by_lobe = squares[_LOBES]
        if len(self.other_means):
            scores = (uptake[:, None] - self.other_means) @ self.whitening[_LOBES]
            log_odds = (by_lobe[:, None] - tf.reduce_sum(tf.square(scores), axis=2)) / 2
            tests.append(tf.reduce_mean(tf.exp(tf.minimum(log_odds, 20)), axis=1))
        else:
            tests.append(tf.zeros_like(by_lobe))
        return tf.stack(tests, axis=1)

    def _squared_distance(self, deviations: tf.Tensor, classes: tf.Tensor, level: int) -> tf.Tensor:
        scores = (deviations @ self.whitening[level])[:, None]
        amounts = scores @ tf.gather(self.worsening_inverse[level], classes)
        amounts = tf.clip_by_value(amounts, 0, MOST_WORSENING)
        rest = scores - amounts @ tf.gather(self.worsening[level], classes)
        # Once some amounts are clipped, the rest of the fit can be worse than none.
        return tf.minimum(*(tf.reduce_sum(tf.square(each), [1, 2]) for each in (scores, rest)))


def _whitening(residuals: np.ndarray) -> np.ndarray:
    """Give the matrix that whitens a covariance of a few principal components and a diagonal."""
    people, size = residuals.shape
    variance = residuals.var(axis=0)
    pooled = (people * variance + _POOLED_PEOPLE * np.median(variance)) / (people + _POOLED_PEOPLE)
    spread = np.maximum(np.sqrt(pooled), 1e-3)
    standardised = residuals / spread
    variances, vectors = np.linalg.eigh(standardised.T @ standardised / people)
    kept = min(people // SUBJECTS_PER_COMPONENT, _MOST_COMPONENTS, size - 2)
    lesser = size - kept
    excess = variances[lesser:] - variances[:lesser].mean()
    loadings = vectors[:, lesser:] * np.sqrt(excess.clip(0))
    own_variance = np.maximum(1 - np.square(loadings).sum(axis=1), 0.02)
    covariance = (loadings @ loadings.T + np.diag(own_variance)) * np.outer(spread, spread)
    return np.linalg.inv(np.linalg.cholesky(covariance)).T


def _other_means(others: Sample) -> np.ndarray:
    """Average each other diagnosis. Those that are too rare to be shared are pooled."""
    people = others.by_person()
    uptake = relative_to_cortex(people.features).numpy()
    is_rare = np.bincount(people.labels)[people.labels] < MIN_SUBJECTS_PER_GROUP
    labels = np.where(is_rare, -1, people.labels)
    groups = [uptake[labels == label] for label in np.unique(labels)]
    means = [group.mean(axis=0) for group in groups if len(group) >= MIN_SUBJECTS_PER_GROUP]
    return np.reshape(means, (len(means), uptake.shape[1]))
