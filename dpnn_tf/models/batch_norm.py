"""Batch norm over the whole batch of all replicas, in four passes over the features.

Keras differentiates it operation by operation, each a pass of its own. TensorFlow's fused kernel
cannot share its statistics between replicas, and is slow at the paper's odd widths.
"""

import math
from collections.abc import Callable

import keras
import tensorflow as tf

Gradients = Callable[..., tuple[tf.Tensor, ...]]

_MOST_SLABS = 16
# On a GPU, XLA needs compilers that not every installation has.
_fused = tf.function(jit_compile=not tf.config.list_physical_devices("GPU"), autograph=False)


@keras.saving.register_keras_serializable("dpnn_tf")
class BatchNorm(keras.layers.BatchNormalization):
    """Keras' synchronised layer, channels last, but for how a training step is computed.

    Only a training step of a known batch size takes the fast route, which uses XLA. Any other call
    is Keras' own, so the layer can be frozen, given to ``fit`` and exported.
    """

    def call(self, inputs: tf.Tensor, training: bool | None = None) -> tf.Tensor:
        if not (training and self.trainable and inputs.shape.is_fully_defined()):
            return super().call(inputs, training=training)
        gamma, beta = (tf.convert_to_tensor(weight) for weight in (self.gamma, self.beta))
        outputs, *statistics = _normalise(inputs, gamma, beta, epsilon=self.epsilon)
        for moving, now in zip((self.moving_mean, self.moving_variance), statistics, strict=True):
            moving.assign(self.momentum * moving + (1 - self.momentum) * now)
        return outputs


def _normalise(*inputs: tf.Tensor, epsilon: float) -> tuple[tf.Tensor, ...]:
    """``gamma z + beta``, the mean and the variance; ``z = (x - mean) / sqrt(variance + eps)``."""

    @tf.custom_gradient
    def forward(*inputs: tf.Tensor) -> tuple[tuple[tf.Tensor, ...], Gradients]:
        x, gamma, beta = map(tf.stop_gradient, inputs)
        pixels = math.prod(x.shape[:-1])
        mean, mean_square = _mean_of_replicas(_channel_sums(x, x) / pixels)
        variance = tf.maximum(mean_square - mean * mean, 0)
        inverse_sd = tf.math.rsqrt(variance + epsilon)
        scale = gamma * inverse_sd

        def backward(dy: tf.Tensor, *_: tf.Tensor) -> tuple[tf.Tensor, ...]:
            """``dx = scale (dy - mean(dy) - z mean(dy z))`` (Ioffe and Szegedy, 2015)."""
            d_beta, sum_dy_x = tf.unstack(_channel_sums(dy, x))
            d_gamma = (sum_dy_x - mean * d_beta) * inverse_sd
            mean_dy, mean_dy_z = _mean_of_replicas(tf.stack([d_beta, d_gamma]) / pixels)
            slope = -scale * inverse_sd * mean_dy_z
            dx = _weighted_sum([dy, x], [scale, slope], -scale * mean_dy - slope * mean)
            return dx, d_gamma, d_beta

        return (_weighted_sum([x], [scale], beta - scale * mean), mean, variance), backward

    return forward(*inputs)


def _mean_of_replicas(rows: tf.Tensor) -> list[tf.Tensor]:
    return tf.unstack(tf.distribute.get_replica_context().all_reduce("mean", rows))


@_fused
def _channel_sums(a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
    """``[2, channels]``: the sums of ``a`` and of ``a b``.

    XLA on a CPU adds arrays several times faster than it reduces one, so slabs are added first.
    """
    *outer, width, channels = a.shape
    slabs = max(n for n in range(1, _MOST_SLABS + 1) if math.prod(outer) % n == 0)
    a_slabs, b_slabs = (tf.unstack(tf.reshape(t, [slabs, -1, width * channels])) for t in (a, b))
    products = [u * v for u, v in zip(a_slabs, b_slabs, strict=True)]
    rows = [tf.reduce_sum(tf.add_n(terms), axis=0) for terms in (a_slabs, products)]
    return tf.reduce_sum(tf.reshape(rows, [2, width, channels]), axis=1)


@_fused
def _weighted_sum(terms: list[tf.Tensor], weights: list[tf.Tensor], shift: tf.Tensor) -> tf.Tensor:
    return sum((term * weight for term, weight in zip(terms, weights, strict=True)), shift)
