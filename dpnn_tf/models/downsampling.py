"""Shrinking a scan before a network sees it."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from data_tools.scan.filters import averaging_matrix, filter_axes


@keras.saving.register_keras_serializable("dpnn_tf")
class AverageDown(keras.layers.Layer):
    """Shrinks ``[batch, x, y, z]`` about its centre until no side exceeds ``longest_side``.

    With ``sagittal`` it shrinks each sagittal slice, and keeps all the left-right positions.
    """

    def __init__(self, longest_side: int, sagittal: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.longest_side, self.sagittal = longest_side, sagittal

    def call(self, volumes: tf.Tensor) -> tf.Tensor:
        shape = volumes.shape[1:]
        smaller = shrunk_shape(shape, self.longest_side)
        if self.sagittal:
            smaller = (shape[0], *shrunk_shape(shape[1:], self.longest_side))
        if smaller == tuple(shape):
            return volumes
        return filter_axes(volumes, resizing_matrices(shape, smaller), tf)


def shrunk_shape(shape: Sequence[int], longest_side: int) -> tuple[int, ...]:
    """Scale a shape down, in proportion, until no side exceeds ``longest_side``."""
    factor = min(longest_side / max(shape), 1)
    return tuple(max(round(size * factor), 1) for size in shape)


def resizing_matrices(shape: Sequence[int], new_shape: Sequence[int]) -> list[np.ndarray]:
    """Give the matrices for `filter_axes` that resize a volume and keep its field of view."""
    matrices = []
    for size, count in zip(shape, new_shape, strict=True):
        step = size / count
        matrices.append(averaging_matrix(size, (step - 1) / 2, step, count))
    return matrices
