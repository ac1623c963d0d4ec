import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view

from dpnn_tf.models.losses import mean_squared_error, structural_similarity


def equation_2(predicted, target):
    p, g = (
        sliding_window_view(m.astype(float), (6, 6)).reshape(-1, 36) for m in (predicted, target)
    )
    mu_p, mu_g = p.mean(axis=1), g.mean(axis=1)
    covariance = ((p - mu_p[:, None]) * (g - mu_g[:, None])).mean(axis=1)
    numerator = (2 * mu_p * mu_g + 1e-4) * (2 * covariance + 9e-4)
    denominator = (mu_p**2 + mu_g**2 + 1e-4) * (p.var(axis=1) + g.var(axis=1) + 9e-4)
    return (numerator / denominator).mean()


@given(st.integers(6, 30), st.integers(6, 30), st.floats(0, 1), st.integers(0, 999))
def test_ssim_is_the_papers_equation_2(height, width, likeness, seed):
    target, noise = np.random.default_rng(seed).random((2, 3, height, width, 1), np.float32)
    predicted = likeness * target + (1 - likeness) * noise
    expected = [equation_2(p[..., 0], g[..., 0]) for p, g in zip(predicted, target, strict=True)]
    np.testing.assert_allclose(structural_similarity(predicted, target), expected, atol=1e-5)


def test_mse_is_per_scan():
    maps = np.ones((2, 7, 6, 1), np.float32) * np.float32([1, 3])[:, None, None, None]
    np.testing.assert_allclose(mean_squared_error(maps, 0 * maps), [1, 9])
