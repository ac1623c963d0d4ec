import keras
import numpy as np
import pytest
from scipy.special import softmax

from data_tools.scan.grid import MNI_GRID, Grid
from data_tools.scan.settings import Preprocessing
from dpnn_tf.config import NetworkSettings
from dpnn_tf.methods.deviation import start_at_factors
from dpnn_tf.models.adaptive import adapt, is_adaptive
from dpnn_tf.models.emphasis import EmphasisAndWhitening
from dpnn_tf.models.ensemble import build_ensemble
from dpnn_tf.models.folding import folded_copy
from dpnn_tf.training.targets import Targets
from tests.dpnn_tf.networks import build_network

SMALL = Grid(shape=(17, 20, 13), voxel_mm=8, origin_mm=(0, 0, 0))


def network_on(grid, **settings):
    preprocessing = Preprocessing(modality="fdg", grid=grid, intensity="global_mean")
    return build_network(NetworkSettings(**settings), preprocessing, classes=3)


def count(model):
    return sum(np.prod(weight.shape) for weight in model.trainable_weights)


def test_the_papers_network_has_its_published_size():
    whole = (network := network_on(MNI_GRID, kind="paper")).whole()
    layers = network.compression.layers + network.classification.layers
    filters = [layer.filters for layer in layers if isinstance(layer, keras.layers.Conv2D)]
    assert filters == [39, 19, 9, 4, 1, 4, 8, 16, 32, 64]
    assert count(whole) == 61_596 - sum(filters)  # The biases that batch norm cancels.
    assert whole.output["projection"].shape == (None, 95, 69, 1)
    assert all(isinstance(model, keras.Function) for model in (whole, *network.parts))


def test_the_resnet_scales_up_to_the_published_size():
    network = network_on(MNI_GRID, kind="resnet3d", width=64, longest_side=96)
    assert count(network.whole()) == pytest.approx(5.8e6, rel=0.02)


@pytest.mark.parametrize("kind", ["paper", "deviation"])
def test_the_folded_ensemble_is_the_mean_of_its_calibrated_members(kind):
    rng = np.random.default_rng(0)
    network, members, outputs = network_on(SMALL, kind=kind, longest_side=12), [], []
    volumes = rng.random((9, *SMALL.shape), np.float32)
    for _ in range(2):
        if is_adaptive(network.front_end):
            adapt(network.front_end, [rng.random(volumes.shape, np.float32)])
        for variable in network.whole().trainable_weights:
            variable.assign(variable + rng.normal(0, 0.1, variable.shape).astype("f4"))
        projections = network.whole()(volumes, training=True)["projection"]
        if is_adaptive(network.classification):
            adapt(network.classification, [projections], np.arange(9) % 3)
        members.append(network.get_weights())
        outputs.append(network.whole()(volumes))

    ensemble = build_ensemble(network, members, temperatures=[0.5, 2.0])
    answer = ensemble(volumes)
    logits = (outputs[0]["logits"] / 0.5 + outputs[1]["logits"] / 2.0) / 2
    projection = (outputs[0]["projection"] + outputs[1]["projection"]) / 2
    np.testing.assert_allclose(softmax(answer["logits"], 1), softmax(logits, 1), atol=1e-5)
    np.testing.assert_allclose(answer["projection"], projection, atol=1e-5)
    assert not any(
        isinstance(layer, keras.layers.BatchNormalization | EmphasisAndWhitening)
        for layer in ensemble._flatten_layers()
    )


def test_a_compression_part_that_starts_at_the_factors_gives_their_maps():
    compression = network_on(SMALL, kind="deviation").compression
    rng = np.random.default_rng(0)
    slices = (rng.normal(size=(8, 20, 13, 17)) * np.linspace(2, 0.2, 17)).astype("f4")
    targets = Targets.of_the_cohort(slices, maps=12)
    start_at_factors(compression, targets)
    error = compression(slices, training=True) - targets(slices, None)
    assert np.std(error) < 0.1 * np.std(targets(slices, None))


def test_folding_keeps_skip_connections_biases_shared_layers_and_nested_models():
    layers, rng = keras.layers, np.random.default_rng(0)
    image = keras.Input((6, 5, 3))
    biased = layers.BatchNormalization(center=False)(layers.Conv2D(3, 1)(image))
    skipped = layers.Conv2D(3, 3, padding="same")(biased + image)
    activated = layers.Conv2D(3, 1, activation="relu")(skipped)
    joined = layers.add([layers.BatchNormalization()(activated), skipped])
    forked = layers.Conv2D(3, 1)(joined)
    shared = layers.Dense(3)
    twice = shared(
        layers.BatchNormalization()(shared(forked + layers.BatchNormalization()(forked)))
    )
    inner = keras.Sequential([keras.Input((6, 5, 3)), layers.Dense(2), layers.BatchNormalization()])
    model = keras.Model(image, inner(twice))
    model.set_weights([rng.uniform(0.2, 1, weights.shape) for weights in model.get_weights()])

    images, copy = rng.normal(size=(4, 6, 5, 3)), folded_copy(model)
    np.testing.assert_allclose(copy(images), model(images), rtol=1e-4, atol=1e-4)
    assert sum(isinstance(each, layers.BatchNormalization) for each in copy._flatten_layers()) == 3


def test_a_whitening_that_cannot_be_folded_away_is_not_exported():
    features = keras.Input((40,))
    whitened = EmphasisAndWhitening(0.5, True)(features)
    model = keras.Model(features, keras.layers.Dense(40)(whitened) + whitened)
    with pytest.raises(ValueError, match="one dense layer"):
        folded_copy(model)
