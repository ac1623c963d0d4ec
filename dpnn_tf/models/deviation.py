"""Our network: several projections of a scan's deviation from the cohort, read by position."""

import keras
from keras import layers

from dpnn_tf.config import NetworkSettings
from dpnn_tf.models.downsampling import AverageDown
from dpnn_tf.models.emphasis import EmphasisAndWhitening
from dpnn_tf.models.paper import conv_block
from dpnn_tf.models.standardising import DampAsymmetry, Realign, Standardise


def front_end(shape: tuple[int, ...], settings: NetworkSettings, brain: bool) -> keras.Model:
    """``[x, y, z]`` to smaller deviations ``[y, z, x]``."""
    volume = keras.Input(shape)
    features = AverageDown(settings.longest_side)(volume)
    if brain and settings.realign:
        features = Realign()(features)
    features = layers.Permute((2, 3, 1))(Standardise(brain)(features))
    return keras.Model(volume, DampAsymmetry(settings.asymmetry)(features), name="front_end")


def compression(shape: tuple[int, ...], settings: NetworkSettings) -> keras.Model:
    """Each pixel of each map, in [0, 1], is a function of one left-right line of voxels."""
    slices = keras.Input(shape)
    features = conv_block(slices, settings.width, 1, "compress1")
    features = conv_block(features, settings.maps, 1, "compress2", activation="sigmoid")
    return keras.Model(slices, features, name="compression")


def classification(shape: tuple[int, ...], settings: NetworkSettings, classes: int) -> keras.Model:
    """A weight per place: on a shared grid position is the signal, which global pooling loses."""
    projection = keras.Input(shape)
    features = layers.Flatten()(layers.AveragePooling2D(2, padding="same")(projection))
    features = EmphasisAndWhitening(settings.emphasis, settings.whitening)(features)
    logits = layers.Dense(classes, kernel_initializer="zeros")(features)
    return keras.Model(projection, logits, name="classification")
