import keras
import numpy as np
import pytest
import tensorflow as tf

from data_tools.scan.grid import Grid
from dpnn_tf.config import Finetuning, Pretraining
from dpnn_tf.methods import paper
from dpnn_tf.models.network import draw_kernels
from dpnn_tf.training.stages import Batch, FinetuningStage, PretrainingStage

GRID = Grid(shape=(16, 20, 17), voxel_mm=8, origin_mm=(0, 0, 0))
RNG = np.random.default_rng(0)
SLICES = tf.constant(RNG.random((10, 20, 17, 16)), tf.float32)
BATCH = Batch(SLICES, tf.constant(np.arange(10) % 3, tf.int32), tf.ones(10))
ONE_DEVICE = tf.distribute.get_strategy()


def paper_network(tiled):
    network = paper.paper_network(GRID.shape, classes=3, tiled=tiled)
    for part in network.parts:
        draw_kernels(part, np.random.default_rng(1))
    return network


@pytest.fixture
def network():
    return paper_network(tiled=False)


def movement(network, settings, batch=BATCH):
    parts = (network.compression, network.classification)
    before = [[v.numpy() for v in part.trainable_weights] for part in parts]
    FinetuningStage(ONE_DEVICE, network, settings).train(batch)
    return [
        [v.numpy() - old for v, old in zip(part.trainable_weights, olds, strict=True)]
        for part, olds in zip(parts, before, strict=True)
    ]


def test_each_part_moves_at_its_own_rate(network):
    """Adam's first step is as long as its rate."""
    for changes, rate in zip(movement(network, Finetuning()), (1e-5, 1e-4), strict=True):
        for change in changes:
            assert np.abs(change).max() == pytest.approx(rate, rel=0.02)


def test_the_papers_weight_decay_shrinks_kernels_and_nothing_else(network):
    no_signal = BATCH._replace(weights=tf.zeros(10))
    changes = [change for part in movement(network, Finetuning(), no_signal) for change in part]
    for variable, change in zip(network.whole().trainable_weights, changes, strict=True):
        if variable.name == "kernel":
            assert np.mean(change * variable.numpy() < 0) > 0.98
        else:
            assert not change.any()


@pytest.mark.parametrize("tiled", [True, False])
def test_the_tuned_step_is_plain_keras_fit(network, tiled):
    def plain(layer):
        config = layer.get_config()
        if isinstance(layer, keras.layers.BatchNormalization):
            return keras.layers.BatchNormalization(momentum=layer.momentum)
        if hasattr(layer, "kernel"):
            config["kernel_regularizer"] = keras.regularizers.L2(0.005)
        return type(layer).from_config(config)

    parts = (network.compression, network.classification)
    peer = keras.Sequential([keras.models.clone_model(p, clone_function=plain) for p in parts])
    peer.set_weights([weights for part in parts for weights in part.get_weights()])
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    peer.compile(keras.optimizers.Adam(1e-4, epsilon=1e-8), loss)
    peer.fit(SLICES, BATCH.wanted, batch_size=10, epochs=3, shuffle=False, verbose=0)

    settings = Finetuning(compression_rate=1e-4, weight_decay=0.01)
    tuned = paper_network(tiled)
    stage = FinetuningStage(ONE_DEVICE, tuned, settings)
    for _ in range(3):
        stage.train(BATCH._replace(inputs=tuned.front_end(tf.transpose(SLICES, [0, 3, 1, 2]))))
    for ours, theirs in zip(stage.model_variables, peer.get_weights(), strict=True):
        np.testing.assert_allclose(ours.numpy(), theirs, atol=1e-5)


@pytest.mark.parametrize(("loss", "ssim_weight"), [("mse_ssim", 1), ("mse", 0)])
def test_pretraining_lowers_equation_1_and_leaves_the_classifier(network, loss, ssim_weight):
    stage = PretrainingStage(ONE_DEVICE, network, Pretraining(loss=loss, learning_rate=0.01))
    batch, classifier = BATCH._replace(wanted=SLICES[..., :1]), network.classification.get_weights()
    first, *_, last = (stage.train(batch) for _ in range(20))
    np.testing.assert_allclose(
        last["loss"], last["mse"] / 2 - ssim_weight * last["ssim"], atol=1e-6
    )
    assert np.mean(last["mse"]) < 0.7 * np.mean(first["mse"])
    np.testing.assert_equal(network.classification.get_weights(), classifier)
