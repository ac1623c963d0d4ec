"""Layers that turn a scan ``[batch, x, y, z]`` into what a linear baseline reads."""

from functools import lru_cache, reduce
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from scipy import sparse

from data_tools.scan.filters import blur
from data_tools.scan.grid import Grid
from data_tools.scan.regions import region_weights
from dpnn_tf.models.downsampling import resizing_matrices
from dpnn_tf.models.standardising import SMOOTHING_VOXELS


@keras.saving.register_keras_serializable("dpnn_tf")
class Smooth(keras.layers.Layer):
    """Smooths as the default recipe does."""

    def call(self, volumes: tf.Tensor) -> tf.Tensor:
        return blur(volumes, SMOOTHING_VOXELS, tf)


@keras.saving.register_keras_serializable("dpnn_tf")
class LogUptake(keras.layers.Layer):
    """Takes the logarithm of uptake that has been scaled to about 1, with a floor."""

    FLOOR = 0.05

    def call(self, uptake: tf.Tensor) -> tf.Tensor:
        return tf.math.log(tf.maximum(uptake, self.FLOOR))


@keras.saving.register_keras_serializable("dpnn_tf")
class RegionalMeans(keras.layers.Layer):
    """Averages volumes over each anatomical region, giving ``[batch, regions]``.

    ``grid`` holds the fields of the MNI `Grid` that the volumes were on before any `AverageDown`.
    """

    def __init__(self, grid: dict[str, Any], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.grid = grid

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"grid": dict(self.grid)}

    def call(self, volumes: tf.Tensor) -> tf.Tensor:
        weights = _resized_weights(Grid(**self.grid), tuple(volumes.shape[1:]))
        regions, voxels = weights.shape
        rows = tf.reshape(volumes, [-1, voxels])
        terms = tf.gather(rows, weights.col.astype(np.int32), axis=1) * weights.data
        means = tf.math.segment_sum(tf.transpose(terms), weights.row.astype(np.int32))
        return tf.ensure_shape(tf.transpose(means), [None, regions])


@lru_cache(maxsize=8)
def _resized_weights(grid: Grid, shape: tuple[int, ...]) -> sparse.coo_array:
    """Give `region_weights` for the grid resized to ``shape``, sorted by region."""
    resize = reduce(sparse.kron, map(sparse.csr_array, resizing_matrices(grid.shape, shape)))
    weights = region_weights(grid) @ resize.T
    return (sparse.diags_array(1 / weights.sum(axis=1)) @ weights).tocsr().tocoo()
