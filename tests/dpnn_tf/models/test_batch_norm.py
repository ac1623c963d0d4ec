import keras
import numpy as np
import pytest
import tensorflow as tf

from dpnn_tf.models.batch_norm import MOMENTUM, BatchNorm


@pytest.mark.parametrize("rectify", [True, False])
def test_values_gradients_and_moving_statistics_are_those_of_keras(rectify):
    rng = np.random.default_rng(0)
    x, upstream = tf.constant(rng.normal(0.7, 2, (2, 4, 7, 5, 3)), tf.float32)
    weights = [rng.normal(1, 1, 3), rng.normal(0, 1, 3), rng.normal(0, 1, 3), rng.random(3) + 1]

    def observe(layer, activation):
        layer.build(x.shape)
        layer.set_weights(weights)
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = activation(layer(x, training=True))
        gradients = tape.gradient(y, [x, *layer.trainable_variables], upstream)
        return y, *gradients, *layer.get_weights(), activation(layer(x, training=False))

    plain = keras.layers.BatchNormalization(momentum=MOMENTUM)
    expected = observe(plain, tf.nn.relu if rectify else tf.identity)
    for ours, theirs in zip(observe(BatchNorm(rectify), tf.identity), expected, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=2e-5)
