"""Damping the few patterns along which everybody differs from everybody else."""

import numpy as np
import tensorflow as tf
from sklearn.utils.extmath import randomized_svd

from dpnn_tf.models.adaptive import AdaptiveLayer


class Whiten(AdaptiveLayer):
    """Multiplies centred ``[batch, features]`` by ``(covariance + floor) ** -0.5``.

    The floor is the variance of the sixth principal component. Lesser components are all but
    untouched, so only the leading ones are kept, and a pattern that no sample shows still passes.
    """

    COMPONENTS = 32
    FLOOR_COMPONENT = 5
    GAIN = 0.1
    """Makes the next layer's many weights about as large as its biases, so one rate suits both."""

    def __init__(self, damp: bool, **kwargs: object) -> None:
        super().__init__(**kwargs)
        self.damp = damp

    def build(self, input_shape: tuple[int, int]) -> None:
        self.mean = self.add_statistic("mean", input_shape[1:])
        self.scale = self.add_statistic("scale", (), 1)
        self.removed = self.add_statistic("removed", (self.COMPONENTS, input_shape[1]))

    def adapt(self, samples: np.ndarray) -> None:
        mean = samples.mean(axis=0)
        _, singular, components = randomized_svd(samples - mean, self.COMPONENTS, random_state=0)
        variance = singular**2 / len(samples)
        floor = max(variance[: self.FLOOR_COMPONENT + 1][-1], 1e-3 * variance[0], 1e-12)
        lost = (1 - np.sqrt(floor / (variance + floor))) * self.damp
        removed = np.zeros(self.removed.shape, np.float32)
        removed[: len(lost)] = np.sqrt(lost)[:, None] * components
        self.mean.assign(mean)
        self.scale.assign(self.GAIN / np.sqrt(floor))
        self.removed.assign(removed)

    def linear_part(self, rows: tf.Tensor) -> tf.Tensor:
        """A symmetric map, so it can be applied to the next layer's weights instead."""
        scores = tf.matmul(rows, self.removed, transpose_b=True)
        return (rows - tf.matmul(scores, self.removed)) * self.scale

    def call(self, features: tf.Tensor) -> tf.Tensor:
        return self.linear_part(features - self.mean)
