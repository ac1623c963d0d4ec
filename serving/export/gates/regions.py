"""The gate for FDG: a scan's regional uptake against that of the class that it is given.

Uptake is relative to the cortex. Its Mahalanobis distance from the class's mean is taken twice:
over all the regions, which notices another scanner, an artefact or a one-sided disease, and over
the lobes and deep structures, where another disease is not lost among the small regions. Before
either, whatever looks like more of the class's own pattern is removed, so that severe disease
passes. A third test asks whether the scan is more like the examples of other diagnoses.
"""

from dataclasses import dataclass, replace
from functools import cache, partial
from typing import ClassVar, Self

import numpy as np
import tensorflow as tf

from data_tools.base.privacy import MIN_SUBJECTS_PER_GROUP, SUBJECTS_PER_COMPONENT
from data_tools.scan.grid import Grid
from data_tools.scan.regions import region_weights, regions
from serving.card import UNFAMILIAR
from serving.export.gates.interface import Gate, Sample, held_out_distances, upper_limits

MISS_RATES = (0.01, 0.015)
"""The share of ordinary scans that each of the two distances may decline."""
MOST_TAKEN_FOR_OTHERS = 0.08
"""The share of patients that the examples of other diagnoses may cost."""
MOST_WORSENING = 3.0
"""A scan may exceed its class's difference from the other classes by this many times that."""

# These parts of a pattern may worsen apart, as they do in MSA-C and MSA-P. The cortex is the third.
_HINDBRAIN = ("cerebellum", "pons")
_DEEP_GREY = ("putamen", "caudate", "thalamus", "midbrain")
_MOST_COMPONENTS = 25
_POOLED_PEOPLE = 5
"""Each variance is shrunk towards the median one, as if by this many people."""


@dataclass(frozen=True)
class RegionalGate(Gate):
    """The arrays' first axis is the level: regions, then lobes, padded with zeros to one size."""

    REASONS: ClassVar = (
        f"{UNFAMILIAR} in its regional uptake. It may be from another scanner or hospital, show "
        "another disease, or have an artefact.",
        f"{UNFAMILIAR} in the uptake of whole lobes or deep structures. It may show another "
        "disease, or be from another scanner or hospital.",
        "The scan is more like the training examples of other diagnoses than like any class.",
    )

    whitening: np.ndarray
    """``[2, regions, regions]``: from uptake to scores that are standard normal within a class."""
    class_means: np.ndarray
    """``[classes, regions]``."""
    worsening: np.ndarray
    """``[2, classes, 3, regions]``: the scores of each part of each class's pattern."""
    worsening_inverse: np.ndarray
    """``[2, classes, regions, 3]``: fits those parts to scores by least squares."""
    other_means: np.ndarray
    """``[groups, regions]``, for the diagnoses that are none of the classes. There may be none."""
    typical: np.ndarray
    """The median of each of the two distances."""

    @staticmethod
    def features(volumes: tf.Tensor, grid: Grid) -> tf.Tensor:
        """Give the mean of each region, ``[batch, regions]``."""
        weights = region_weights(grid).tocoo()
        voxels = tf.reshape(volumes, [-1, weights.shape[1]])
        terms = tf.gather(voxels, weights.col.astype(np.int32), axis=1) * weights.data
        means = tf.math.segment_sum(tf.transpose(terms), weights.row.astype(np.int32))
        return tf.ensure_shape(tf.transpose(means), [None, weights.shape[0]])

    @classmethod
    def fit(cls, patients: Sample, others: Sample, grid: Grid) -> Self:
        estimate = partial(
            cls._estimate, classes=patients.labels.max() + 1, other_means=_other_means(others)
        )
        distances = held_out_distances(patients, estimate)
        limits = [upper_limits(distances[:, at], rate) for at, rate in enumerate(MISS_RATES)]
        limits.append(np.quantile(distances[:, 2], 1 - MOST_TAKEN_FOR_OTHERS).clip(min=1))
        return replace(
            estimate(patients.by_person()),
            limits=np.array(limits, np.float32),
            typical=np.median(distances[:, :2], axis=0),
        )

    @classmethod
    def _estimate(cls, people: Sample, classes: int, other_means: np.ndarray) -> Self:
        uptake = _relative_to_cortex(people.features).numpy().astype(float)
        members = [people.labels == label for label in range(classes)]
        means = np.array([uptake[rows].mean(axis=0) for rows in members])
        patterns = means - [uptake[~rows].mean(axis=0) for rows in members]
        residuals = uptake - means[people.labels]
        whitening = np.zeros((2, len(regions()), len(regions())))
        for level, averaging in enumerate(_levels()):
            scores = _whitening(residuals @ averaging)
            whitening[level, :, : len(scores)] = averaging @ scores
        worsening = (patterns[:, None] * _parts()) @ whitening[:, None]
        arrays = whitening, means, worsening, np.linalg.pinv(worsening), other_means, np.ones(2)
        return cls(*(array.astype(np.float32) for array in arrays))

    def distances(self, features: tf.Tensor, classes: tf.Tensor) -> tf.Tensor:
        """Give each level's root mean square score, and the odds of another diagnosis."""
        uptake = _relative_to_cortex(features)
        deviations = uptake - tf.gather(self.class_means, classes)
        by_region, by_lobe = (self._squared_distance(deviations, classes, at) for at in (0, 1))
        counts = [averaging.shape[1] for averaging in _levels()]
        tests = [tf.sqrt(by_region / counts[0]), tf.sqrt(by_lobe / counts[1])]
        if len(self.other_means):
            scores = (uptake[:, None] - self.other_means) @ self.whitening[1]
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


def _relative_to_cortex(features: tf.Tensor) -> tf.Tensor:
    cortex = _parts()[2]
    level = tf.linalg.matvec(features, cortex / cortex.sum())
    return features / tf.maximum(level, 1e-30)[:, None]


@cache
def _parts() -> np.ndarray:
    """``[3, regions]``: 1 for the regions of the hindbrain, the deep grey matter and the cortex."""
    groups = [region.group for region in regions()]
    hindbrain, deep_grey = np.isin(groups, _HINDBRAIN), np.isin(groups, _DEEP_GREY)
    return np.array([hindbrain, deep_grey, ~(hindbrain | deep_grey)], np.float32)


@cache
def _levels() -> tuple[np.ndarray, np.ndarray]:
    """Give the matrices that take regions to themselves, and to the means of their groups."""
    names, group_of = np.unique([region.group for region in regions()], return_inverse=True)
    membership = np.eye(len(names))[group_of]
    return np.eye(len(group_of)), membership / membership.sum(axis=0)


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
    uptake = _relative_to_cortex(people.features).numpy()
    is_rare = np.bincount(people.labels)[people.labels] < MIN_SUBJECTS_PER_GROUP
    labels = np.where(is_rare, -1, people.labels)
    groups = [uptake[labels == label] for label in np.unique(labels)]
    means = [group.mean(axis=0) for group in groups if len(group) >= MIN_SUBJECTS_PER_GROUP]
    return np.reshape(means, (len(means), len(regions())))
