"""The folds' networks as one model that is only for inference."""

from collections.abc import Sequence

import keras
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
    slices: dict[bytes, keras.KerasTensor] = {}
    projections, logits = [], []
    for number, (weights, temperature) in enumerate(zip(members, temperatures, strict=True)):
        network.set_weights(weights)
        front_end = b"".join(array.tobytes() for array in network.front_end.get_weights())
        if front_end not in slices:
            slices[front_end] = _member_copy(network.front_end, number)(volume)
        projection = _member_copy(network.compression, number)(slices[front_end])
        projections.append(projection)
        logits.append(_member_copy(network.classification, number)(projection) / temperature)
    outputs = {"logits": layers.average(logits)}
    if network.projects:
        outputs["projection"] = layers.average(projections)
    return keras.Model(volume, outputs, name="ensemble")


def _member_copy(part: keras.Model, number: int) -> keras.Model:
    copy = folded_copy(part)
    copy.name = f"{part.name}_{number}"
    return copy
