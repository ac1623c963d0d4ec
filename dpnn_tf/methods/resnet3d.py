"""A 3D residual baseline after PDD-Net (Wu et al., J Nucl Med 2022)."""

import keras
from keras import layers

from data_tools.scan.settings import Preprocessing
from dpnn_tf.config import Config
from dpnn_tf.methods.circumstances import Circumstances
from dpnn_tf.methods.networks import NetworkMethod
from dpnn_tf.models.downsampling import AverageDown
from dpnn_tf.models.network import Network


class ResNet3d(NetworkMethod):
    FIRST_PART = "features"

    @classmethod
    def build(cls, config: Config, preprocessing: Preprocessing, classes: int) -> Network:
        front_end = _front_end(preprocessing.grid.shape, config.network.longest_side)
        compression = _compression(front_end.output_shape[1:], config.network.width)
        classification = _classification(compression.output_shape[1:], classes)
        return Network(front_end, compression, classification, projects=False)

    @classmethod
    def describe_architecture(cls, config: Config, circumstances: Circumstances) -> str:
        return (
            "A 3D residual network after PDD-Net (Wu et al., J Nucl Med 2022), with "
            f"{config.network.width} filters in its first layer, classified scans averaged down to "
            f"at most {config.network.longest_side} voxels a side."
        )


def _front_end(shape: tuple[int, ...], longest_side: int) -> keras.Model:
    volume = keras.Input(shape)
    small = AverageDown(longest_side)(volume)
    return keras.Model(volume, layers.Reshape((*small.shape[1:], 1))(small), name="front_end")


def _conv_block(inputs: keras.KerasTensor, filters: int, stride: int) -> keras.KerasTensor:
    features = layers.Conv3D(filters, 3, stride, padding="same", use_bias=False)(inputs)
    return layers.LeakyReLU(0.01)(layers.GroupNormalization(groups=-1)(features))


def _compression(shape: tuple[int, ...], width: int) -> keras.Model:
    """Build three residual levels, each halving the sides and doubling the filters."""
    volume = features = keras.Input(shape)
    for filters in (width, 2 * width, 4 * width):
        features = _conv_block(features, filters, stride=2)
        features = features + _conv_block(_conv_block(features, filters, 1), filters, 1)
    return keras.Model(volume, features, name="compression")


def _classification(shape: tuple[int, ...], classes: int) -> keras.Model:
    features = keras.Input(shape)
    logits = layers.Dense(classes)(layers.GlobalAveragePooling3D()(features))
    return keras.Model(features, logits, name="classification")
