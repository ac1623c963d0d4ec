"""Batch normalisation and ReLU in one layer, synchronised across replicas.

With Keras' own layers this pair takes about as long as all the paper's convolutions, because each
of its dozen steps is a pass over the activations. Here XLA fuses them into four. It compiles only
these pieces: its CPU convolutions are slower than oneDNN's, and it cannot compile an all-reduce.
"""

from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

MOMENTUM = 0.9
"""Keras' 0.99 lags for many epochs of 20 steps, which misleads early stopping."""

_fused = tf.function(jit_compile=True, autograph=False)


class BatchNorm(keras.layers.BatchNormalization):
    """``BatchNormalization(synchronized=True)`` over ``[batch, height, width, channels]``.

    A ReLU follows if ``rectify`` is set. Every replica must hold the same number of scans.
    """

    def __init__(self, rectify: bool, **kwargs: Any) -> None:
        super().__init__(momentum=MOMENTUM, **kwargs)
        self.rectify = rectify

    def scale_and_shift(self, mean: tf.Tensor, variance: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Per channel, such that the output before the ReLU is ``input * scale + shift``."""
        scale = self.gamma * tf.math.rsqrt(variance + self.epsilon)
        return scale, self.beta - mean * scale

    def call(self, inputs: tf.Tensor, training: bool = False) -> tf.Tensor:
        _, _, width, channels = inputs.shape
        # A row of pixels is a long vector, whatever the number of channels.
        rows = tf.reshape(inputs, [-1, width * channels])
        if training:
            outputs = self._normalise_by_batch(rows, channels)
        else:
            scale, shift = self.scale_and_shift(self.moving_mean, self.moving_variance)
            outputs = _apply(rows, scale, shift, self.rectify)
        return tf.reshape(outputs, [-1, *inputs.shape[1:]])

    def _normalise_by_batch(self, rows: tf.Tensor, channels: int) -> tf.Tensor:
        replica = tf.distribute.get_replica_context()
        count = tf.cast(tf.size(rows) // channels * replica.num_replicas_in_sync, tf.float32)

        def batch_means(sums: tf.Tensor) -> list[tf.Tensor]:
            return tf.unstack(replica.all_reduce("sum", sums) / count)

        mean, mean_square = batch_means(_moment_sums(tf.stop_gradient(rows), channels))
        variance = tf.maximum(mean_square - mean**2, 0.0)
        self.moving_mean.assign(MOMENTUM * self.moving_mean + (1 - MOMENTUM) * mean)
        self.moving_variance.assign(MOMENTUM * self.moving_variance + (1 - MOMENTUM) * variance)

        @tf.custom_gradient
        def apply(x: tf.Tensor, scale: tf.Tensor, shift: tf.Tensor) -> tuple[tf.Tensor, Callable]:
            def gradient(upstream: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
                """Adds to the gradient of ``x`` the paths through the mean and the variance."""
                sums = _gradient_sums(upstream, x, scale, shift, self.rectify)
                mean_g, mean_gx = batch_means(sums)
                slope = -scale * (mean_gx - mean * mean_g) / (variance + self.epsilon)
                offset = -scale * mean_g - slope * mean
                d_x = _input_gradient(upstream, x, scale, shift, slope, offset, self.rectify)
                return d_x, sums[1], sums[0]

            return _apply(x, scale, shift, self.rectify), gradient

        return apply(rows, *self.scale_and_shift(mean, variance))


def _along(rows: tf.Tensor, per_channel: tf.Tensor) -> tf.Tensor:
    return tf.tile(per_channel, [rows.shape[1] // per_channel.shape[0]])


def _channel_sums(channels: int, *terms: tf.Tensor) -> tf.Tensor:
    by_column = tf.stack([tf.reduce_sum(term, axis=0) for term in terms])
    return tf.reduce_sum(tf.reshape(by_column, [len(terms), -1, channels]), axis=1)


def _through_relu(g: tf.Tensor, x: tf.Tensor, scale: tf.Tensor, shift: tf.Tensor) -> tf.Tensor:
    return tf.where(x * _along(x, scale) + _along(x, shift) > 0, g, 0.0)


@_fused
def _moment_sums(x: tf.Tensor, channels: int) -> tf.Tensor:
    return _channel_sums(channels, x, x * x)


@_fused
def _apply(x: tf.Tensor, scale: tf.Tensor, shift: tf.Tensor, rectify: bool) -> tf.Tensor:
    y = x * _along(x, scale) + _along(x, shift)
    return tf.nn.relu(y) if rectify else y


@_fused
def _gradient_sums(
    g: tf.Tensor, x: tf.Tensor, scale: tf.Tensor, shift: tf.Tensor, rectify: bool
) -> tf.Tensor:
    g = _through_relu(g, x, scale, shift) if rectify else g
    return _channel_sums(scale.shape[0], g, g * x)


@_fused
def _input_gradient(
    g: tf.Tensor,
    x: tf.Tensor,
    scale: tf.Tensor,
    shift: tf.Tensor,
    slope: tf.Tensor,
    offset: tf.Tensor,
    rectify: bool,
) -> tf.Tensor:
    g = _through_relu(g, x, scale, shift) if rectify else g
    return g * _along(x, scale) + x * _along(x, slope) + _along(x, offset)
