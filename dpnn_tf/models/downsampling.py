"""Shrinking a scan before a network sees it."""

from typing import Any

import keras
import tensorflow as tf

from data_tools.scan.filters import averaging_matrix, filter_axes


@keras.saving.register_keras_serializable("dpnn_tf")
class AverageDown(keras.layers.Layer):
    """Shrinks ``[batch, x, y, z]`` about its centre until no side exceeds ``longest_side``."""

    def __init__(self, longest_side: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.longest_side = longest_side

    def call(self, volumes: tf.Tensor) -> tf.Tensor:
        shape = volumes.shape[1:]
        factor = self.longest_side / max(shape)
        if factor >= 1:
            return volumes
        matrices = []
        for size in shape:
            count = max(round(size * factor), 1)
            step = size / count
            matrices.append(averaging_matrix(size, (step - 1) / 2, step, count))
        return filter_axes(volumes, matrices, tf)
