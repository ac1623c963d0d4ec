"""The paper's network. Its 79 left-right positions are the channels of a sagittal image."""

import keras
from keras import layers

from data_tools.scan.settings import Preprocessing
from dpnn_tf.config import Config
from dpnn_tf.methods.circumstances import Circumstances
from dpnn_tf.methods.networks import NetworkMethod
from dpnn_tf.models.blocks import conv_block, normalise_and_activate
from dpnn_tf.models.network import Network
from dpnn_tf.models.winograd import TiledConv2D, Tiles


class Paper(NetworkMethod):
    @classmethod
    def build(cls, config: Config, preprocessing: Preprocessing, classes: int) -> Network:
        return paper_network(preprocessing.grid.shape, classes, tiled=False)

    def build_for_training(self, on_cpu: bool) -> Network:
        """Tile the first layer on a CPU. A GPU's matrix products may round too much for that."""
        index = self.data.index
        return paper_network(index.preprocessing.grid.shape, len(index.classes), tiled=on_cpu)

    @classmethod
    def describe_architecture(cls, config: Config, circumstances: Circumstances) -> str:
        return (
            "The Deep Projection Neural Network (Kumar, Guha Roy et al., DLMIA 2018) compressed "
            "each scan along the left-right axis into one sagittal map, which a convolutional "
            "network classified."
        )


def paper_network(shape: tuple[int, ...], classes: int, *, tiled: bool) -> Network:
    """Build the network for volumes of ``shape``; ``tiled`` uses Winograd's first layer."""
    front_end = _front_end(shape, tiled)
    compression = _compression(front_end.output_shape[1:], tiles_of=shape[1:] if tiled else None)
    return Network(front_end, compression, _classification(compression.output_shape[1:], classes))


def _front_end(shape: tuple[int, ...], tiled: bool) -> keras.Model:
    """``[x, y, z]`` to ``[y, z, x]``, or to the `Tiles` of that."""
    volume = keras.Input(shape)
    slices = layers.Permute((2, 3, 1))(volume)
    return keras.Model(volume, Tiles()(slices) if tiled else slices, name="front_end")


def _compression(shape: tuple[int, ...], tiles_of: tuple[int, ...] | None) -> keras.Model:
    """``[y, z, D]`` to one map in [0, 1], through D/2, D/4, D/8 and D/16 channels.

    With ``tiles_of``, the input is the `Tiles` of images of that size.
    """
    slices = keras.Input(shape)
    first, *widths = (max(shape[-1] // 2**block, 1) for block in range(1, 5))
    if tiles_of:
        conv = TiledConv2D(first, tiles_of, name="compress1_conv")
        features = normalise_and_activate(conv(slices), "compress1", "relu")
    else:
        features = conv_block(slices, first, 3, "compress1")
    for block, filters in enumerate(widths, start=2):
        features = conv_block(features, filters, 3, f"compress{block}")
    features = conv_block(features, 1, 3, "compress5", activation="sigmoid")
    return keras.Model(slices, features, name="compression")


def _classification(shape: tuple[int, ...], classes: int) -> keras.Model:
    """A map to logits. After global pooling, the paper's 1 x 1 convolution is a dense layer."""
    projection = features = keras.Input(shape)
    for block, filters in enumerate((4, 8, 16, 32), start=1):
        features = conv_block(features, filters, 3, f"classify{block}")
        features = layers.MaxPooling2D(padding="same")(features)
    features = layers.GlobalAveragePooling2D()(conv_block(features, 64, 3, "classify5"))
    return keras.Model(projection, layers.Dense(classes)(features), name="classification")
