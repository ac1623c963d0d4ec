"""A 3 x 3 convolution in a fifth of the multiplications (Winograd; Lavin and Gray, 2016).

An 8 x 8 patch ``d`` and a kernel ``g`` give 6 x 6 outputs, ``A [(G g G') * (B d B')] A'``, where
``*`` is a matrix product over the channels at each of the 64 positions. `Tiles` is the part that
involves no weight, so for a network's first layer it is computed once per scan.
"""

import math
from typing import Any

import keras
import numpy as np
import tensorflow as tf

_POINTS = np.array([0, 1, -1, 2, -2, 0.5, -0.5])
_PATCH = len(_POINTS) + 1
_TILE = _PATCH - 2


def _evaluation(terms: int) -> np.ndarray:
    """From a polynomial's coefficients to its values at `_POINTS` and at infinity."""
    return np.vstack([np.vander(_POINTS, terms, increasing=True), np.eye(terms)[-1]])


_A, _G, _B = (
    np.kron(one_axis, one_axis).astype(np.float32)
    for one_axis in (_evaluation(_TILE).T, _evaluation(3), np.linalg.inv(_evaluation(_PATCH)).T)
)


def _tile_counts(size: tuple[int, ...]) -> list[int]:
    return [math.ceil(side / _TILE) for side in size]


@keras.saving.register_keras_serializable("dpnn_tf")
class Tiles(keras.layers.Layer):
    """``[batch, height, width, channels]`` to ``B d B'``: ``[batch, 64, tiles, channels]``."""

    def call(self, images: tf.Tensor) -> tf.Tensor:
        _, *size, channels = images.shape
        counts = _tile_counts(size)
        margins = [(1, count * _TILE + 1 - side) for count, side in zip(counts, size, strict=True)]
        padded = tf.pad(images, [(0, 0), *margins, (0, 0)])
        pixels = np.arange(math.prod(padded.shape[1:3])).reshape(padded.shape[1:3])
        patches = np.lib.stride_tricks.sliding_window_view(pixels, (_PATCH, _PATCH))
        wanted = patches[::_TILE, ::_TILE].reshape(-1, _PATCH**2).T
        patches = tf.gather(tf.reshape(padded, [-1, pixels.size, channels]), wanted, axis=1)
        rows = tf.reshape(patches, [-1, _PATCH**2, math.prod(counts) * channels])
        return tf.reshape(_B @ rows, [-1, *wanted.shape, channels])


@keras.saving.register_keras_serializable("dpnn_tf")
class TiledConv2D(keras.layers.Layer):
    """From the `Tiles` of images of ``size``, ``Conv2D(filters, 3, padding="same")`` of them.

    The kernel is that layer's too. The batch size must be known.
    """

    def __init__(self, filters: int, size: tuple[int, ...], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.filters, self.size = filters, size
        self.kernel_initializer = keras.initializers.GlorotUniform()

    def build(self, input_shape: tuple[int, ...]) -> None:
        shape = (3, 3, input_shape[-1], self.filters)
        self.kernel = self.add_weight(
            name="kernel", shape=shape, initializer=self.kernel_initializer
        )

    def compute_output_shape(self, input_shape: tuple[int, ...]) -> tuple[int, ...]:
        return input_shape[0], *self.size, self.filters

    def call(self, tiles: tf.Tensor) -> tf.Tensor:
        # With the kernels transposed, their gradient is the faster of two matrix products.
        taps = tf.reshape(tf.linalg.matrix_transpose(self.kernel), [9, -1])
        kernels = tf.reshape(_G @ taps, [_PATCH**2, self.filters, -1])
        # One image's products stay in the processor's cache, and a batch's do not.
        products = (tf.matmul(image, kernels, transpose_b=True) for image in tf.unstack(tiles))
        return tf.stack([self._image(each) for each in products])

    def _image(self, products: tf.Tensor) -> tf.Tensor:
        (down, across), (height, width) = _tile_counts(self.size), self.size
        outputs = _A @ tf.reshape(products, [_PATCH**2, -1])
        tiles = tf.reshape(outputs, [_TILE, _TILE, down, across, -1])
        image = tf.reshape(tf.transpose(tiles, [2, 0, 3, 1, 4]), [down * _TILE, across * _TILE, -1])
        return tf.slice(image, [0, 0, 0], [height, width, -1])
