"""The folds' networks as one model that is only for inference."""

from collections.abc import Callable, Sequence

import keras
import numpy as np
import tensorflow as tf
from keras import layers

from dpnn_tf.models.folding import folded_copy
from dpnn_tf.models.network import Network, Weights


def build_ensemble(
    network: Network, members: Sequence[Weights], temperatures: Sequence[float]
) -> keras.Model:
    """Join the members, from volumes to their mean calibrated ``logits`` and any ``projection``.

    Each member's weights pass through ``network``. Members that were pretrained together have the
    same front end, which then runs once.
    """
    volume = keras.Input(network.front_end.input_shape[1:], name="volume")
    front_end_with = _front_end_layers(network.front_end)
    slices: dict[bytes, keras.KerasTensor] = {}
    projections, logits = [], []
    for number, (weights, temperature) in enumerate(zip(members, temperatures, strict=True)):
        network.set_weights(weights)
        statistics = network.front_end.get_weights()
        key = b"".join(array.tobytes() for array in statistics)
        if key not in slices:
            slices[key] = front_end_with(statistics)(volume)
        projection = _member_copy(network.compression, number)(slices[key])
        projections.append(projection)
        logits.append(_member_copy(network.classification, number)(projection) / temperature)
    outputs = {"logits": layers.average(logits)}
    if network.projects:
        outputs["projection"] = layers.average(projections)
    return keras.Model(volume, outputs, name="ensemble")


def _front_end_layers(front_end: keras.Model) -> Callable[[list[np.ndarray]], keras.Layer]:
    """Give a function from a front end's statistics to a layer that applies them.

    The layers share one graph, so an export traces, saves and loads it once for all its members.
    """

    @tf.function(autograph=False)
    def run(volumes: tf.Tensor, statistics: list[tf.Tensor]) -> tf.Tensor:
        with keras.StatelessScope(zip(front_end.weights, statistics, strict=True)):
            return front_end(volumes)

    def layer(statistics: list[np.ndarray]) -> keras.Layer:
        constants = [tf.constant(array) for array in statistics]
        return layers.Lambda(lambda volumes: run(volumes, constants), front_end.output_shape[1:])

    return layer


def _member_copy(part: keras.Model, number: int) -> keras.Model:
    copy = folded_copy(part)
    copy.name = f"{part.name}_{number}"
    return copy
