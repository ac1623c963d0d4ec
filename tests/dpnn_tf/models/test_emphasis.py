import numpy as np
from scipy import linalg, stats

from dpnn_tf.models.emphasis import UNLABELLED, EmphasisAndWhitening

RNG = np.random.default_rng(0)
LABELS = np.arange(90) % 3


def adapted(layer, samples, labels=LABELS):
    layer.build(samples.shape)
    layer.adapt(samples.astype("f4"), labels)
    return layer


def test_whitening_is_the_inverse_root_of_the_floored_covariance_within_groups():
    labels = LABELS + UNLABELLED
    samples = RNG.normal(size=(90, 24)) * np.arange(1, 25) + 9 * labels[:, None]
    covariance = np.mean([np.cov(samples[labels == n].T, bias=True) for n in (-1, 0, 1)], axis=0)
    floor = np.linalg.eigvalsh(covariance)[::-1][5]
    root = linalg.inv(linalg.sqrtm(covariance + floor * np.eye(24)))
    expected = (
        EmphasisAndWhitening.GAIN * (samples - samples[labels != UNLABELLED].mean(axis=0)) @ root
    )
    layer = adapted(EmphasisAndWhitening(strength=0, whiten=True), samples, labels)
    np.testing.assert_allclose(layer(samples), expected, atol=1e-5)


def test_emphasis_follows_scipys_anova():
    samples = RNG.normal(size=(90, 40)) + np.linspace(0, 2, 40) * LABELS[:, None]
    f_statistic = stats.f_oneway(*(samples[n == LABELS] for n in range(3))).statistic
    emphasis = adapted(EmphasisAndWhitening(strength=1, whiten=False), samples).emphasis.numpy()
    ratio = (emphasis**2 / f_statistic)[f_statistic > 2]
    np.testing.assert_allclose(ratio, ratio.mean(), rtol=0.1)  # The floor takes up to a tenth.


def test_an_obvious_difference_has_one_size_however_few_the_scans():
    labels = np.arange(40) % 2
    samples = RNG.normal(size=(40, 200)) + 50 * labels[:, None] * (np.arange(200) < 20)
    sizes = [
        np.linalg.norm(
            adapted(EmphasisAndWhitening(0.5, True), samples[:n], labels[:n])(samples[-1:])
        )
        for n in (6, 13, 38)
    ]
    np.testing.assert_allclose(sizes, sizes[0], rtol=0.2)
