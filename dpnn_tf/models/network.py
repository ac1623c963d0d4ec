"""A network's three parts, whichever recipe made them."""

from dataclasses import dataclass
from functools import partial

import keras
import numpy as np

from data_tools.scan.settings import Preprocessing
from dpnn_tf.config import NetworkSettings
from dpnn_tf.models import deviation, paper, resnet3d

Weights = dict[str, np.ndarray]
"""By ``<part>/<position in the part>``."""


@dataclass(frozen=True)
class Network:
    front_end: keras.Model
    """From volumes ``[batch, x, y, z]``. No gradient changes it, so its output can be cached."""
    compression: keras.Model
    classification: keras.Model
    """From the projection to logits."""

    @property
    def parts(self) -> tuple[keras.Model, ...]:
        return self.front_end, self.compression, self.classification

    def whole(self) -> keras.Model:
        volume = keras.Input(self.front_end.input_shape[1:], name="volume")
        projection = self.compression(self.front_end(volume))
        outputs = {"logits": self.classification(projection), "projection": projection}
        return keras.Model(volume, outputs, name="dpnn")

    def _variables(self) -> dict[str, keras.Variable]:
        return {f"{p.name}/{at}": v for p in self.parts for at, v in enumerate(p.weights)}

    def get_weights(self) -> Weights:
        return {name: variable.numpy() for name, variable in self._variables().items()}

    def set_weights(self, weights: Weights) -> None:
        for name, variable in self._variables().items():
            variable.assign(weights[name])


def draw_kernels(part: keras.Model, rng: np.random.Generator) -> None:
    """Xavier-initialise afresh from a generator of our own, leaving global seeds alone."""
    for layer in part.layers:
        if isinstance(getattr(layer, "kernel_initializer", None), keras.initializers.GlorotUniform):
            xavier = keras.initializers.GlorotUniform(seed=int(rng.integers(2**31)))
            layer.kernel.assign(xavier(layer.kernel.shape))


def build_network(
    settings: NetworkSettings, preprocessing: Preprocessing, classes: int, *, tiled: bool = False
) -> Network:
    """``tiled`` gives the same function of the same weights, in the form that a CPU trains fastest.

    It is not for GPUs, whose matrix products round to 10 bits, and so not for exports either.
    """
    shape = preprocessing.grid.shape
    if settings.kind == "paper":
        front_end = paper.front_end(shape, tiled)
        compress = partial(paper.compression, tiles_of=shape[1:] if tiled else None)
        classify = paper.classification
    elif settings.kind == "deviation":
        front_end = deviation.front_end(shape, settings, brain=preprocessing.modality == "fdg")
        compress = partial(deviation.compression, settings=settings)
        classify = partial(deviation.classification, settings=settings)
    else:
        front_end = resnet3d.front_end(shape, settings.longest_side)
        compress = partial(resnet3d.compression, width=settings.width)
        classify = resnet3d.classification
    compression = compress(front_end.output_shape[1:])
    return Network(front_end, compression, classify(compression.output_shape[1:], classes=classes))
