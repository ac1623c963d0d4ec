"""A network's three parts, whichever recipe made them."""

from dataclasses import dataclass

import keras
import numpy as np

Weights = dict[str, np.ndarray]
"""By ``<part>/<position in the part>``."""


@dataclass(frozen=True)
class Network:
    front_end: keras.Model
    """From volumes ``[batch, x, y, z]``. No gradient changes it, so its output can be cached."""
    compression: keras.Model
    classification: keras.Model
    """From the projection to logits."""
    projects: bool = True
    """Whether the compression part gives 2D maps that can be shown."""

    @property
    def parts(self) -> tuple[keras.Model, ...]:
        return self.front_end, self.compression, self.classification

    def whole(self) -> keras.Model:
        """Join the parts, from volumes to ``logits`` and any ``projection``."""
        volume = keras.Input(self.front_end.input_shape[1:], name="volume")
        projection = self.compression(self.front_end(volume))
        outputs = {"logits": self.classification(projection)}
        if self.projects:
            outputs["projection"] = projection
        return keras.Model(volume, outputs, name="dpnn")

    def classifier(self, temperature: float) -> keras.Model:
        """Join the parts, from volumes to probabilities calibrated by ``temperature``."""
        volume = keras.Input(self.front_end.input_shape[1:], name="volume")
        logits = self.classification(self.compression(self.front_end(volume)))
        calibrated = keras.layers.Rescaling(1 / temperature, name="temperature")(logits)
        probabilities = keras.layers.Activation("softmax", name="probabilities")(calibrated)
        return keras.Model(volume, probabilities, name="dpnn")

    def _variables(self) -> dict[str, keras.Variable]:
        return {
            f"{part.name}/{position}": variable
            for part in self.parts
            for position, variable in enumerate(part.weights)
        }

    def using(self, weights: Weights) -> keras.StatelessScope:
        """Give a scope in which the parts compute with these weights, and keep their own."""
        variables = self._variables().items()
        return keras.StatelessScope([(variable, weights[name]) for name, variable in variables])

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
