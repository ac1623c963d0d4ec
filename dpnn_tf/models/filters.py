"""Separable 3D filters as one small matrix per axis, which CPUs run far faster than a Conv3D."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf


def averaging_matrix(size: int, new_size: int) -> np.ndarray:
    """``[new_size, size]``: how much of each old voxel lies in each new one; rows sum to 1."""
    edges = np.linspace(0, size, new_size + 1)[:, None]
    overlap = np.diff(np.clip(edges - np.arange(size), 0, 1), axis=0)
    return (overlap * new_size / size).astype(np.float32)


def gaussian_matrix(size: int, sigma_voxels: float) -> np.ndarray:
    """``[size, size]``, with rows that sum to 1 at the edges too."""
    distance = np.subtract.outer(np.arange(size), np.arange(size)) / sigma_voxels
    # Tails are cut because they would be denormal numbers, which are slow.
    weights = np.exp(-(distance**2) / 2) * (np.abs(distance) < 5)
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


def filter_axes(volumes: tf.Tensor, matrices: Sequence[np.ndarray]) -> tf.Tensor:
    """Multiply the last three axes of ``[..., x, y, z]`` by a ``[new, old]`` matrix each."""
    along_x, along_y, along_z = matrices
    *leading, x, y, z = volumes.shape
    filtered = tf.matmul(along_x, tf.reshape(volumes, [-1, x, y * z]))
    filtered = tf.matmul(along_y, tf.reshape(filtered, [-1, y, z]))
    filtered = tf.matmul(tf.reshape(filtered, [-1, z]), along_z.T)
    return tf.reshape(filtered, [-1, *leading[1:], *map(len, matrices)])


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
        matrices = [averaging_matrix(size, max(round(size * factor), 1)) for size in shape]
        return filter_axes(volumes, matrices)
