"""What the serving benchmarks share: a five-member ensemble, as our export and as plain Keras.

The weights are untrained, which does not change the work. This is not a benchmark itself.
"""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from data_tools.scan.grid import MNI_GRID
from data_tools.scan.preprocess import preprocess
from data_tools.scan.settings import Preprocessing
from data_tools.simulator.scans import Simulator
from dpnn_tf.config import load_config
from serving.card import ModelCard, Provenance

if TYPE_CHECKING:
    import keras

RECIPES = ("paper", "default")
CLASSES = ("MSA", "PD", "PSP")
MEMBERS = 5
FDG = Preprocessing(modality="fdg", grid=MNI_GRID, intensity="global_mean")


def simulated_volumes(count: int = 12) -> np.ndarray:
    simulator, rng = Simulator(), np.random.default_rng(0)
    scans = (simulator.scan(CLASSES[number % 3], rng) for number in range(count))
    return np.array([preprocess(scan, FDG).volume for scan in scans])


def export_ensemble(recipe: str, volumes: np.ndarray, base: Path) -> "keras.Model":
    """Export to ``base``, and return the same members averaged, unfolded, in stock Keras layers.

    The members have one front end, as after pretraining on a pool, and it runs once in both.
    """
    import keras

    from dpnn_tf.models.adaptive import adapt, is_adaptive
    from dpnn_tf.models.ensemble import build_ensemble
    from tests.dpnn_tf.networks import build_network
    from tests.synthetic.exports import export_network

    rng = np.random.default_rng(0)
    network = build_network(load_config(recipe).network, FDG, len(CLASSES))
    if is_adaptive(network.front_end):
        adapt(network.front_end, [volumes])
    volume = keras.Input(MNI_GRID.shape, name="volume")
    slices = network.front_end(volume)
    members, projections, logits = [], [], []
    for _ in range(MEMBERS):
        for part in (network.compression, network.classification):
            for variable in part.trainable_weights:
                fan_in = np.prod(variable.shape[:-1])
                variable.assign(rng.normal(0, 1 / np.sqrt(fan_in), variable.shape))
        members.append(network.get_weights())
        projections.append(_plain_copy(network.compression, slices))
        logits.append(_plain_copy(network.classification, projections[-1]))

    provenance = Provenance(
        recipe=recipe,
        members=MEMBERS,
        training_counts={},
        accuracy=None,
        balanced_accuracy=None,
        macro_auc=None,
    )
    card = ModelCard(
        classes=CLASSES,
        preprocessing=FDG,
        min_confidence=0,
        target_error=0.05,
        typical_projections={},
        simulated=True,
        provenance=provenance,
    )
    export_network(build_ensemble(network, members, [1.0] * MEMBERS), card, volumes, base)
    outputs = {
        "probabilities": keras.layers.Softmax()(keras.layers.average(logits)),
        "projection": keras.layers.average(projections),
    }
    return keras.Model(volume, outputs)


def _plain_copy(chain: "keras.Model", features: "keras.KerasTensor") -> "keras.KerasTensor":
    import keras

    for layer in chain.layers[1:]:
        if isinstance(layer, keras.layers.BatchNormalization):
            copy = keras.layers.BatchNormalization(epsilon=layer.epsilon)
        else:
            copy = type(layer).from_config(layer.get_config() | {"name": None})
        features = copy(features)
        copy.set_weights(layer.get_weights())
    return features
