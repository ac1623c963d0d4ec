import keras
import numpy as np
import pytest
import tensorflow as tf

from dpnn_tf.models.batch_norm import BatchNorm


@pytest.mark.parametrize("shape", [(10, 19, 7, 39), (17, 1, 3, 1), (3, 5, 4, 6, 2)])
def test_outputs_gradients_and_statistics_are_those_of_keras_in_double_precision(shape):
    rng = np.random.default_rng(0)
    x, dy = rng.normal(2, 1.5, shape), rng.normal(0.3, 1, shape)
    weights = rng.uniform(0.5, 2, (4, shape[-1])) * [[-1], [1], [1], [1]]

    def step(layer):
        layer.build(shape)
        layer.set_weights(weights)
        inputs = tf.constant(x, layer.dtype)
        with tf.GradientTape() as tape:
            tape.watch(inputs)
            y = layer(inputs, training=True)
        gradients = tape.gradient(y, [inputs, *layer.trainable_weights], tf.constant(dy, y.dtype))
        return [y, *gradients, *layer.get_weights(), layer(inputs)]

    reference = step(keras.layers.BatchNormalization(momentum=0.9, dtype="float64"))
    for ours, theirs in zip(step(BatchNorm(momentum=0.9)), reference, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=2e-5 * np.abs(theirs).max())


def test_large_constant_inputs_whose_variance_rounds_below_zero_stay_finite():
    levels = np.random.default_rng(0).uniform(1e3, 1e4, 32).astype("f4")
    assert np.isfinite(BatchNorm()(np.tile(levels, (10, 7, 9, 1)), training=True)).all()
