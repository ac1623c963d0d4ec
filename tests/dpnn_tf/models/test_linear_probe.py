import keras
import numpy as np
import pytest
import tensorflow as tf

from dpnn_tf.models.linear_probe import fit_linear_probe


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("balanced", [True, False])
def test_the_probe_is_the_minimum_of_the_fine_tuning_loss(classes, balanced):
    rng, decay = np.random.default_rng(0), 0.03
    labels = np.repeat(np.arange(classes), [30, 10, 5][:classes])
    maps = (rng.normal(size=(len(labels), 4, 5)) + 0.3 * labels[:, None, None]).astype("f4")
    inputs, dense = keras.Input((4, 5)), keras.layers.Dense(classes)
    classifier = keras.Model(inputs, dense(keras.layers.Flatten()(inputs)))
    fit_linear_probe(classifier, maps, labels, decay, balanced)

    counts = np.bincount(labels)
    weights = (counts.mean() / counts)[labels] if balanced else np.ones(len(labels))
    with tf.GradientTape() as tape:
        entropy = tf.nn.sparse_softmax_cross_entropy_with_logits(labels, classifier(maps))
        loss = tf.reduce_mean(entropy * weights) + decay * tf.nn.l2_loss(dense.kernel)
    for gradient in tape.gradient(loss, dense.weights):
        np.testing.assert_allclose(gradient, 0, atol=1e-4)
    assert np.abs(dense.kernel.numpy()).max() > 0.05
