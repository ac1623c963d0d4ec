"""Copying a functional model for inference, with adjacent linear layers folded into one.

Folding is not only for speed: the whitening holds principal components of the training scans,
which an export must not.
"""

from collections import Counter
from typing import Any

import keras
import numpy as np
from keras import layers

from dpnn_tf.models.emphasis import EmphasisAndWhitening

_LINEAR_LAYERS = (layers.Dense, layers.Conv1D, layers.Conv2D, layers.Conv3D)


def folded_copy(model: keras.Model) -> keras.Model:
    """Copy ``model``, of any functional graph, with its present weights."""
    if isinstance(model, keras.Sequential):
        model = keras.Model(model.inputs[0], model.outputs[0], name=model.name)
    folded: dict[keras.Operation, list[np.ndarray]] = {}
    absorbed = set()
    for first, second in _adjacent_layers(model):
        if isinstance(first, EmphasisAndWhitening) and type(second) is layers.Dense:
            folded[second] = first.fold_into(*_kernel_and_bias(second))
            absorbed.add(first)
        elif _can_absorb(first, second):
            kernel, bias = folded.get(first) or _kernel_and_bias(first)
            folded[first] = _with_batch_norm(kernel, bias, second)
            absorbed.add(second)
    weights_of_copies = {}

    def copy(operation: keras.Operation) -> keras.Operation:
        if operation in absorbed:
            return _PassThrough()
        if isinstance(operation, EmphasisAndWhitening):
            raise ValueError(f"{operation.name} must feed one dense layer and nothing else.")
        if isinstance(operation, keras.Model):
            return folded_copy(operation)
        if not isinstance(operation, keras.Layer):
            return operation
        config = operation.get_config()
        if operation in folded:
            config["use_bias"] = True
        layer = type(operation).from_config(config)
        weights_of_copies[layer] = folded.get(operation) or operation.get_weights()
        return layer

    copied = keras.models.clone_model(model, clone_function=copy)
    for layer, weights in weights_of_copies.items():
        layer.set_weights(weights)
    return copied


class _PassThrough(layers.Layer):
    """Stands for a layer that was folded away, and takes whatever arguments that was given."""

    def call(self, inputs: keras.KerasTensor, **_: Any) -> keras.KerasTensor:
        return inputs


def _adjacent_layers(model: keras.Model) -> list[tuple[keras.Operation, keras.Operation]]:
    """List the pairs in which each is called once, and the first feeds the second alone."""
    calls = []

    def note_call(operation: keras.Operation, *args: Any, **kwargs: Any) -> Any:
        output = operation(*args, **kwargs)
        calls.append((operation, keras.tree.flatten([args, kwargs]), output))
        return output

    traced = keras.models.clone_model(model, clone_function=lambda op: op, call_function=note_call)
    times_called = Counter(operation for operation, _, _ in calls)
    times_read = Counter(id(tensor) for _, inputs, _ in calls for tensor in inputs)
    times_read.update(id(tensor) for tensor in traced.outputs)
    producers = {id(output): operation for operation, _, output in calls}
    pairs = []
    for second, inputs, _ in calls:
        first = producers.get(id(inputs[0]))
        if first and times_called[first] == times_called[second] == times_read[id(inputs[0])] == 1:
            pairs.append((first, second))
    return pairs


def _can_absorb(layer: keras.Operation, norm: keras.Operation) -> bool:
    return (
        type(layer) in _LINEAR_LAYERS
        and layer.activation is keras.activations.linear
        and getattr(layer, "data_format", "channels_last") == "channels_last"
        and isinstance(norm, layers.BatchNormalization)
        and norm.axis == -1
    )


def _kernel_and_bias(layer: keras.Layer) -> list[np.ndarray]:
    kernel = layer.kernel.numpy()
    bias = layer.bias.numpy() if layer.use_bias else np.zeros(kernel.shape[-1], kernel.dtype)
    return [kernel, bias]


def _with_batch_norm(
    kernel: np.ndarray, bias: np.ndarray, norm: layers.BatchNormalization
) -> list[np.ndarray]:
    gamma = norm.gamma.numpy() if norm.scale else 1
    beta = norm.beta.numpy() if norm.center else 0
    scale = gamma / np.sqrt(norm.moving_variance.numpy() + norm.epsilon)
    return [kernel * scale, beta + (bias - norm.moving_mean.numpy()) * scale]
