"""Layers that turn a scan ``[batch, x, y, z]`` into its deviation from the cohort's mean."""

import math
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from scipy import ndimage

from data_tools.base.privacy import MIN_SUBJECTS_PER_VOXEL
from data_tools.scan.filters import blur, filter_axes, gaussian_matrix
from dpnn_tf.models.adaptive import AdaptiveLayer

SMOOTHING_VOXELS = 0.8
_BRAIN_FRACTION_OF_PEAK = 0.3


def _brain_mask(mean: np.ndarray) -> np.ndarray:
    return mean > _BRAIN_FRACTION_OF_PEAK * np.quantile(mean, 0.99)


@keras.saving.register_keras_serializable("dpnn_tf")
class Realign(AdaptiveLayer):
    """Takes out of a brain scan what the scanner and the registration left, to first order.

    With ``m`` the cohort's mean, a change of gain adds a multiple of ``m``, a change of background
    a constant, and a change of blur multiples of the Laplacian of ``m`` and of its Laplacian. All
    four are fitted over the brain and subtracted. A small displacement ``d`` adds ``d . grad m``;
    it is fitted in a Gaussian window about each voxel (Lucas and Kanade, 1981) and subtracted too.
    The windows are smooth, so it is enough to place one at every ``step``-th voxel.
    """

    WINDOW_VOXELS = 3.0
    PASSES = 2

    def __init__(self, step: int = 1, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.step = step

    def build(self, input_shape: tuple[int, ...]) -> None:
        shape = input_shape[1:]
        self.mean = self.add_statistic("mean", shape)
        self.effects = self.add_statistic("effects", (4, *shape))
        self.effect_meters = self.add_statistic("effect_meters", (4, *shape))
        self.slope = self.add_statistic("slope", (3, *shape))
        self.steering = self.add_statistic("steering", (3, *shape))

    def adapt(self, samples: np.ndarray, labels: np.ndarray | None = None) -> None:
        mean = samples.mean(axis=0)
        laplacian = ndimage.laplace(mean)
        effects = np.stack([mean, np.ones_like(mean), laplacian, ndimage.laplace(laplacian)])
        in_brain = (effects * _brain_mask(mean)).reshape(4, -1)
        slope = np.stack(np.gradient(mean))
        # The least-squares system of each window, damped where the mean has no edges.
        normal = np.einsum("ij...->...ij", blur(slope[:, None] * slope, self.WINDOW_VOXELS, tf))
        damped = normal + (0.02 * normal[..., 0, 0].mean() + 1e-12) * np.eye(3)
        self.mean.assign(mean)
        self.effects.assign(effects)
        self.effect_meters.assign(np.linalg.pinv(in_brain).T.reshape(effects.shape))
        self.slope.assign(slope)
        self.steering.assign(np.einsum("...ij,j...->i...", np.linalg.inv(damped), slope))

    def call(self, volumes: tf.Tensor) -> tf.Tensor:
        rest = tf.reshape(volumes - self.mean, [-1, np.prod(self.mean.shape)])
        amounts = tf.matmul(rest, tf.reshape(self.effect_meters, [4, -1]), transpose_b=True)
        rest -= tf.matmul(amounts, tf.reshape(self.effects, [4, -1]))
        rest = tf.reshape(rest, [-1, *self.mean.shape])
        for _ in range(self.PASSES):
            evidence = self._window_means(rest[:, None] * self.slope)
            rest -= tf.reduce_sum(evidence * self.steering, axis=1)
        return self.mean + rest

    def _window_means(self, volumes: tf.Tensor) -> tf.Tensor:
        if self.step == 1:
            return blur(volumes, self.WINDOW_VOXELS, tf)
        sample, interpolate = [], []
        for size in self.mean.shape:
            some = gaussian_matrix(size, self.WINDOW_VOXELS, math.ceil(size / self.step))
            sample.append(some)
            interpolate.append(gaussian_matrix(size, self.WINDOW_VOXELS) @ np.linalg.pinv(some))
        return filter_axes(filter_axes(volumes, sample, tf), interpolate, tf)


@keras.saving.register_keras_serializable("dpnn_tf")
class Standardise(AdaptiveLayer):
    """Smooths, compresses large values, and subtracts the cohort's mean.

    ``asinh`` is a logarithm that allows zero and negative values. One scale brings the deviations
    to unit variance: a scale per voxel would flatten the very voxels in which the classes differ.
    With ``brain`` set, all else is zero.
    """

    def __init__(self, brain: bool, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.brain = brain

    def build(self, input_shape: tuple[int, ...]) -> None:
        self.unit = self.add_statistic("unit", (), 1)
        self.mean = self.add_statistic("mean", input_shape[1:])
        self.weight = self.add_statistic("weight", input_shape[1:], 1)

    def adapt(self, samples: np.ndarray, labels: np.ndarray | None = None) -> None:
        # The mean is exported, and where few scans are non-zero it would outline their lesions.
        samples = samples * (np.count_nonzero(samples, axis=0) >= MIN_SUBJECTS_PER_VOXEL)
        self.unit.assign(np.sqrt(np.square(samples).mean()) or 1.0)
        compressed = self._compress(samples).numpy()
        mean, variance = compressed.mean(axis=0), compressed.var(axis=0)
        kept = _brain_mask(samples.mean(axis=0)) if self.brain else np.ones(mean.shape, bool)
        self.mean.assign(mean)
        self.weight.assign(kept / np.sqrt(variance[kept].mean() + 1e-8))

    def _compress(self, volumes: tf.Tensor) -> tf.Tensor:
        smooth = blur(volumes, SMOOTHING_VOXELS, tf) / self.unit
        # asinh, spelt out because TensorFlow's own is not vectorised.
        sign = tf.where(smooth < 0, -1.0, 1.0)
        return sign * tf.math.log(sign * smooth + tf.sqrt(smooth * smooth + 1))

    def call(self, volumes: tf.Tensor) -> tf.Tensor:
        return (self._compress(volumes) - self.mean) * self.weight


@keras.saving.register_keras_serializable("dpnn_tf")
class DampAsymmetry(keras.layers.Layer):
    """Keeps what the two sides share along the left-right ``axis``, and ``kept`` of the rest."""

    def __init__(self, kept: float, axis: int = 3, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.kept, self.axis = kept, axis

    def call(self, slices: tf.Tensor) -> tf.Tensor:
        mirrored = tf.reverse(slices, [self.axis])
        return (1 + self.kept) / 2 * slices + (1 - self.kept) / 2 * mirrored
