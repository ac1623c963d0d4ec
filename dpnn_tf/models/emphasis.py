"""Deciding, before any gradient step, which parts of a projection deserve attention.

A linear classifier under weight decay treats all its inputs alike. With a few hundred scans that
drowns a small region's signal in the rest, and spends the labels on patterns along which everybody
differs from everybody else. This layer rescales the inputs against both.
"""

from typing import Any

import keras
import numpy as np
import tensorflow as tf
from sklearn.utils.extmath import randomized_svd

from dpnn_tf.models.adaptive import AdaptiveLayer

UNLABELLED = -1


@keras.saving.register_keras_serializable("dpnn_tf")
class EmphasisAndWhitening(AdaptiveLayer):
    """``(features - mean) * emphasis``, times ``(covariance + floor) ** -0.5``.

    A feature's emphasis is ``sqrt(1 + strength * (F - 1))``, where F, at least 1, is its ANOVA
    statistic between the classes. The covariance is that within classes and among unlabelled scans.
    The floor is the variance of the principal component after the first ``patterns``: lesser ones
    are all but untouched, so only the leading ones are kept, and a pattern that no sample shows
    still passes.
    """

    COMPONENTS = 32
    GAIN = 0.1
    """Makes the next layer's many weights about as large as its biases, so one rate suits both."""

    def __init__(self, strength: float, whiten: bool, patterns: int = 5, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.strength, self.whiten, self.patterns = strength, whiten, patterns

    def build(self, input_shape: tuple[int, int]) -> None:
        self.mean = self.add_statistic("mean", input_shape[1:])
        self.emphasis = self.add_statistic("emphasis", input_shape[1:], 1)
        self.removed = self.add_statistic("removed", (self.COMPONENTS, input_shape[1]))

    def adapt(self, samples: np.ndarray, labels: np.ndarray | None) -> None:
        assert labels is not None
        groups, group_of = np.unique(labels, return_inverse=True)
        means = np.stack([samples[labels == group].mean(axis=0) for group in groups])
        residuals = samples - means[group_of]
        labelled = labels != UNLABELLED
        removed, _ = self._whitening(residuals, least_floor=0)
        rows = samples[labelled] - samples[labelled].mean(axis=0)
        f_statistic = _anova(rows - rows @ removed.T @ removed, labels[labelled])
        emphasis = np.sqrt(1 + self.strength * np.maximum(f_statistic - 1, 0), dtype=np.float32)
        # Where the classes lie far apart, their distance and not the noise sets the scale. Logits
        # would otherwise be huge, and differ too much between splits to share a temperature.
        separation = (means[groups != UNLABELLED] * emphasis).var(axis=0).sum()
        removed, floor = self._whitening(residuals * emphasis, least_floor=separation / 100)
        self.mean.assign(means[groups != UNLABELLED].mean(axis=0))
        self.emphasis.assign(emphasis * self.GAIN / np.sqrt(floor))
        self.removed.assign(removed)

    def _whitening(self, residuals: np.ndarray, least_floor: float) -> tuple[np.ndarray, float]:
        """``R`` and the floor, such that ``I - R'R`` is ``(covariance / floor + I) ** -0.5``."""
        _, singular, components = randomized_svd(
            residuals, self.COMPONENTS, n_iter=2, random_state=0, flip_sign=False
        )
        variance = singular**2 / len(residuals)
        # The last components of a handful of scans have no variance.
        component = min(self.patterns, len(variance) - 1, len(residuals) // 4)
        floor = max(variance[component], 1e-3 * variance[0], least_floor, 1e-8)
        lost = (1 - np.sqrt(floor / (variance + floor))) * self.whiten
        removed = np.zeros(self.removed.shape, np.float32)
        removed[: len(lost)] = np.sqrt(lost)[:, None] * components
        return removed, floor

    def call(self, features: tf.Tensor) -> tf.Tensor:
        rows = (features - self.mean) * self.emphasis
        return rows - tf.matmul(tf.matmul(rows, self.removed, transpose_b=True), self.removed)

    def fold_into(self, kernel: np.ndarray, bias: np.ndarray) -> list[np.ndarray]:
        """Give the weights of one dense layer that does this layer's work, then the given one's."""
        mean, emphasis, removed = (weights.astype(float) for weights in self.get_weights())
        folded = emphasis[:, None] * (kernel - removed.T @ (removed @ kernel))
        return [folded, bias - mean @ folded]


def _anova(centred: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Compute F per column, with a floor under the variance for columns that hardly vary."""
    classes = [centred[labels == label] for label in np.unique(labels)]
    between = sum(len(rows) * rows.mean(axis=0) ** 2 for rows in classes) / (len(classes) - 1)
    within = np.sum([len(rows) * rows.var(axis=0) for rows in classes], axis=0) / len(centred)
    return between / (within + 0.2 * within.mean() + 1e-12)
