"""The convolution block of the projection networks."""

import keras
from keras import layers

from dpnn_tf.models.batch_norm import BatchNorm

MOMENTUM = 0.9
"""Of batch norm. Keras' 0.99 lags for many epochs of 20 steps, which misleads early stopping."""


def conv_block(
    inputs: keras.KerasTensor, filters: int, size: int, name: str, activation: str = "relu"
) -> keras.KerasTensor:
    """Apply a convolution, batch norm and an activation. Batch norm would cancel a bias."""
    conv = layers.Conv2D(filters, size, padding="same", use_bias=False, name=f"{name}_conv")
    return normalise_and_activate(conv(inputs), name, activation)


def normalise_and_activate(
    convolved: keras.KerasTensor, name: str, activation: str
) -> keras.KerasTensor:
    norm = BatchNorm(momentum=MOMENTUM, synchronized=True, name=f"{name}_norm")
    return layers.Activation(activation)(norm(convolved))
