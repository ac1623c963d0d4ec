"""The folds' networks as one model that is only for inference."""

from collections.abc import Sequence

import keras
import numpy as np
from keras import layers

from dpnn_tf.models.emphasis import EmphasisAndWhitening
from dpnn_tf.models.network import Network, Weights


def build_ensemble(
    network: Network, members: Sequence[Weights], temperatures: Sequence[float]
) -> keras.Model:
    """Volumes to the members' mean ``projection`` and the mean of their calibrated ``logits``.

    Each member's weights pass through ``network``. Members that were pretrained together have the
    same front end, which then runs once.
    """
    volume = keras.Input(network.front_end.input_shape[1:], name="volume")
    slices: dict[bytes, keras.KerasTensor] = {}
    projections, logits = [], []
    for weights, temperature in zip(members, temperatures, strict=True):
        network.set_weights(weights)
        front_end = b"".join(array.tobytes() for array in network.front_end.get_weights())
        if front_end not in slices:
            slices[front_end] = _replay(network.front_end, volume)
        projections.append(_replay(network.compression, slices[front_end]))
        logits.append(_replay(network.classification, projections[-1]) / temperature)
    outputs = {"logits": layers.average(logits), "projection": layers.average(projections)}
    return keras.Model(volume, outputs, name="ensemble")


def _replay(chain: keras.Model, features: keras.KerasTensor) -> keras.KerasTensor:
    """Apply a copy of an unbranched model, each pair of adjacent linear layers folded into one.

    Folding is not only for speed: the whitening holds principal components of the training
    scans, which an export must not.
    """
    waiting = chain.layers[1:]
    while waiting:
        layer = waiting.pop(0)
        changes: dict[str, object] = {"name": None}
        weights = layer.get_weights()
        if waiting and isinstance(norm := waiting[0], layers.BatchNormalization):
            gamma, beta, mean, variance = waiting.pop(0).get_weights()
            scale = gamma / np.sqrt(variance + norm.epsilon)
            changes |= {"use_bias": True}
            weights = [weights[0] * scale, beta - mean * scale]
        elif isinstance(focus := layer, EmphasisAndWhitening):
            layer = waiting.pop(0)
            weights = focus.fold_into(*layer.get_weights())
        copy = type(layer).from_config(layer.get_config() | changes)
        features = copy(features)
        copy.set_weights(weights)
    return features
