"""The paper's network. Its 79 left-right positions are the channels of a sagittal image."""

import keras
from keras import layers

from dpnn_tf.models.batch_norm import BatchNorm
from dpnn_tf.models.winograd import TiledConv2D, Tiles

MOMENTUM = 0.9
"""Of batch norm. Keras' 0.99 lags for many epochs of 20 steps, which misleads early stopping."""


def conv_block(
    inputs: keras.KerasTensor, filters: int, size: int, name: str, activation: str = "relu"
) -> keras.KerasTensor:
    """Convolution, batch norm and activation. Batch norm would cancel a bias, so there is none."""
    conv = layers.Conv2D(filters, size, padding="same", use_bias=False, name=f"{name}_conv")
    return _activate(conv(inputs), name, activation)


def _activate(convolved: keras.KerasTensor, name: str, activation: str) -> keras.KerasTensor:
    norm = BatchNorm(momentum=MOMENTUM, name=f"{name}_norm")
    return layers.Activation(activation)(norm(convolved))


def front_end(shape: tuple[int, ...], tiled: bool) -> keras.Model:
    """``[x, y, z]`` to ``[y, z, x]``, or to the `Tiles` of that."""
    volume = keras.Input(shape)
    slices = layers.Permute((2, 3, 1))(volume)
    return keras.Model(volume, Tiles()(slices) if tiled else slices, name="front_end")


def compression(shape: tuple[int, ...], tiles_of: tuple[int, ...] | None) -> keras.Model:
    """``[y, z, D]`` to one map in [0, 1], through D/2, D/4, D/8 and D/16 channels.

    With ``tiles_of``, the input is the `Tiles` of images of that size.
    """
    slices = keras.Input(shape)
    first, *widths = (max(shape[-1] >> block, 1) for block in range(1, 5))
    if tiles_of:
        conv = TiledConv2D(first, tiles_of, name="compress1_conv")
        features = _activate(conv(slices), "compress1", "relu")
    else:
        features = conv_block(slices, first, 3, "compress1")
    for block, filters in enumerate(widths, start=2):
        features = conv_block(features, filters, 3, f"compress{block}")
    features = conv_block(features, 1, 3, "compress5", activation="sigmoid")
    return keras.Model(slices, features, name="compression")


def classification(shape: tuple[int, ...], classes: int) -> keras.Model:
    """A map to logits. After global pooling, the paper's 1 x 1 convolution is a dense layer."""
    projection = features = keras.Input(shape)
    for block, filters in enumerate((4, 8, 16, 32), start=1):
        features = conv_block(features, filters, 3, f"classify{block}")
        features = layers.MaxPooling2D(padding="same")(features)
    features = layers.GlobalAveragePooling2D()(conv_block(features, 64, 3, "classify5"))
    return keras.Model(projection, layers.Dense(classes)(features), name="classification")
