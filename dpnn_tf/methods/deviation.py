"""Our network: several projections of a scan's deviation from the cohort, read by position."""

from collections.abc import Iterable

import keras
import numpy as np
import tensorflow as tf
from keras import layers

from data_tools.scan.settings import Preprocessing
from dpnn_tf.config import Config, NetworkSettings
from dpnn_tf.methods.circumstances import Circumstances
from dpnn_tf.methods.networks import NetworkMethod
from dpnn_tf.models.blocks import conv_block
from dpnn_tf.models.downsampling import AverageDown
from dpnn_tf.models.emphasis import EmphasisAndWhitening
from dpnn_tf.models.network import Network
from dpnn_tf.models.standardising import DampAsymmetry, Realign, Standardise
from dpnn_tf.training.targets import Targets
from dpnn_tf.wording import counted


class Deviation(NetworkMethod):
    @classmethod
    def build(cls, config: Config, preprocessing: Preprocessing, classes: int) -> Network:
        settings, is_brain = config.network, preprocessing.modality == "fdg"
        front_end = _front_end(preprocessing.grid.shape, settings, is_brain)
        compression = _compression(front_end.output_shape[1:], settings)
        classification = _classification(compression.output_shape[1:], settings, classes)
        return Network(front_end, compression, classification)

    @classmethod
    def probes(cls, config: Config) -> bool:
        return config.network.linear_probe

    def fit_targets(self, batches: Iterable[tuple[tf.Tensor, np.ndarray]]) -> Targets:
        """Factorise all the deviations together, and start the compression part there if asked."""
        deviations = np.concatenate([slices for slices, _ in batches])
        targets = Targets.of_the_cohort(deviations, self.config.network.maps)
        if self.config.network.start_at_factors:
            start_at_factors(self.trainer.network.compression, targets)
        return targets

    @classmethod
    def describe_architecture(cls, config: Config, circumstances: Circumstances) -> str:
        settings = config.network
        text = (
            "A variant of the Deep Projection Neural Network (Kumar, Guha Roy et al., DLMIA 2018) "
            f"averaged each scan down to at most {settings.longest_side} voxels a side, "
        )
        if settings.realign and circumstances.modality == "fdg":
            text += "removed residual differences of gain, blur and position, "
        text += "and took its deviation from the mean of the scans that it learnt from"
        if settings.asymmetry < 1:
            text += f", keeping {100 * settings.asymmetry:g}% of the left-right asymmetry"
        text += (
            f". It compressed that along the left-right axis, through {settings.width} filters, "
            f"into {counted(settings.maps, 'sagittal map')}, which a linear layer classified."
        )
        if settings.start_at_factors and config.pretraining.loss != "none":
            text += " The compression's weights started from the leading left-right factors."
        if settings.emphasis:
            text += (
                " That layer's inputs were weighted by their F statistic between the classes "
                f"(strength {settings.emphasis:g})."
            )
        if settings.whitening:
            text += " The main patterns of variation within classes were damped by whitening."
        return text


def _front_end(shape: tuple[int, ...], settings: NetworkSettings, brain: bool) -> keras.Model:
    """``[x, y, z]`` to smaller deviations ``[y, z, x]``."""
    volume = keras.Input(shape)
    features = AverageDown(settings.longest_side)(volume)
    if brain and settings.realign:
        features = Realign(settings.realign_step)(features)
    features = Standardise(brain)(features)
    if settings.map_side:
        features = AverageDown(settings.map_side, sagittal=True)(features)
    features = layers.Permute((2, 3, 1))(features)
    return keras.Model(volume, DampAsymmetry(settings.asymmetry)(features), name="front_end")


def _compression(shape: tuple[int, ...], settings: NetworkSettings) -> keras.Model:
    """Make each pixel of each map, in [0, 1], from one left-right line of voxels."""
    slices = keras.Input(shape)
    features = conv_block(slices, settings.width, 1, "compress1")
    features = conv_block(features, settings.maps, 1, "compress2", activation="sigmoid")
    return keras.Model(slices, features, name="compression")


def start_at_factors(compression: keras.Model, targets: Targets) -> None:
    """Set the weights so that the maps equal their targets to first order, as far as width allows.

    A factor takes two filters, since ``relu(a) - relu(-a) = a``. The last batch norm brings a map
    to unit variance, so its gain restores the map's size, allowing for the sigmoid's slope of 1/4.
    """
    assert targets.profiles is not None and targets.spreads is not None
    first, second = (compression.get_layer(f"compress{n}_conv").kernel for n in (1, 2))
    gain = compression.get_layer("compress2_norm").gamma
    filters, mixing = first.numpy(), second.numpy()
    for at in range(min(first.shape[-1] // 2, second.shape[-1])):
        pair = [2 * at, 2 * at + 1]
        factor = targets.profiles[:, at] / max(targets.spreads[at], 1e-3 * targets.high)
        filters[0, 0][:, pair] = np.outer(factor, [1, -1])
        mixing[0, 0, :, at] = 0
        mixing[0, 0, pair, at] = 1, -1
    first.assign(filters)
    second.assign(mixing)
    gain.assign(4 * targets.spreads / (targets.high - targets.low))


def _classification(shape: tuple[int, ...], settings: NetworkSettings, classes: int) -> keras.Model:
    """Weigh each place. On a shared grid position is the signal, which global pooling loses."""
    projection = features = keras.Input(shape)
    if settings.map_side is None:
        features = layers.AveragePooling2D(2, padding="same")(features)
    rescale = EmphasisAndWhitening(
        settings.emphasis, settings.whitening, settings.whitened_patterns
    )
    features = rescale(layers.Flatten()(features))
    logits = layers.Dense(classes, kernel_initializer="zeros")(features)
    return keras.Model(projection, logits, name="classification")
