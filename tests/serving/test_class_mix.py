import numpy as np
import pytest

from serving.export.class_mix import UNLABELLED, estimate_mix

MEANS = 4 * (np.eye(3) - 1 / 3)
COVARIANCES = np.array([np.eye(3)] * 3)


def shifted_logits(counts, rng):
    labels = np.repeat(np.arange(3), counts)
    return MEANS[labels] + rng.normal(size=(len(labels), 3)) + rng.normal(0, 5, 3), labels


@pytest.mark.parametrize("counts", [(10, 10, 10), (22, 5, 3), (4, 6, 20)])
def test_the_mix_is_found_whatever_the_hospitals_shift(counts):
    logits, labels = shifted_logits(counts, np.random.default_rng(0))
    mix = estimate_mix(logits, np.full(len(labels), UNLABELLED), MEANS, COVARIANCES)
    np.testing.assert_allclose(mix.shares, np.divide(counts, 30), atol=0.06)
    assert mix.doubt < 0.1
    assert mix.weights.sum() == pytest.approx(1)


def test_labels_are_believed():
    logits, labels = shifted_logits((3, 20, 7), np.random.default_rng(1))
    mix = estimate_mix(logits, labels, MEANS, COVARIANCES)
    np.testing.assert_allclose(
        [mix.shares, mix.weights], [[3 / 30, 20 / 30, 7 / 30]] * 2, atol=0.01
    )


def test_one_cluster_could_be_any_class_until_some_scans_are_labelled():
    logits, _ = shifted_logits((0, 30, 0), np.random.default_rng(2))
    labels = np.full(30, UNLABELLED)
    assert estimate_mix(logits, labels, MEANS, COVARIANCES).doubt > 0.3
    labels[:3] = 1
    assert estimate_mix(logits, labels, MEANS, COVARIANCES).shares[1] > 0.95
