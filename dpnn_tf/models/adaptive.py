"""Layers whose weights are statistics of the training scans, and are not learnt by gradient."""

from collections.abc import Iterable
from itertools import pairwise

import keras
import numpy as np
import tensorflow as tf


class AdaptiveLayer(keras.layers.Layer):
    def adapt(self, samples: np.ndarray, labels: np.ndarray | None) -> None:
        """Set the weights from a batch of this layer's inputs. A front end gets no labels."""
        raise NotImplementedError

    def add_statistic(self, name: str, shape: tuple[int, ...], value: float = 0) -> keras.Variable:
        initial = keras.initializers.Constant(value)
        return self.add_weight(name=name, shape=shape, initializer=initial, trainable=False)


def is_adaptive(model: keras.Model) -> bool:
    return any(isinstance(layer, AdaptiveLayer) for layer in model.layers)


def split_at_first_adaptive(part: keras.Model) -> tuple[keras.Model, keras.Model]:
    """Split a chain into the layers that no adapting changes and the rest, sharing its weights."""
    joint = next(layer for layer in part.layers if isinstance(layer, AdaptiveLayer)).input
    return keras.Model(part.input, joint), keras.Model(joint, part.output)


def adapt(
    part: keras.Model, batches: Iterable[tf.Tensor], labels: np.ndarray | None = None
) -> None:
    """Adapt each adaptive layer, in order, to what it receives when ``part`` gets ``batches``.

    Up to its last adaptive layer, ``part`` must be an unbranched chain.
    """
    layers = part.layers[1:]
    last = max(at for at, layer in enumerate(layers) if isinstance(layer, AdaptiveLayer))
    if any(after.input is not before.output for before, after in pairwise(layers[: last + 1])):
        raise ValueError(f"{part.name} branches before its last adaptive layer.")
    for layer in layers[: last + 1]:
        if isinstance(layer, AdaptiveLayer):
            batches = list(batches)
            layer.adapt(np.concatenate(batches), labels)
        batches = map(layer, batches)
