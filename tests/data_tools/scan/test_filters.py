import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from data_tools.scan.filters import averaging_matrix, blur, smooth


@given(st.integers(1, 20), st.integers(0, 20))
def test_averaging_is_the_mean_of_a_common_finer_grid(count, more):
    size = count + more
    values, step = np.random.default_rng(size).random(size), size / count
    expected = np.repeat(values, count).reshape(count, size).mean(axis=1)
    ours = averaging_matrix(size, (step - 1) / 2, step, count) @ values
    np.testing.assert_allclose(ours, expected, atol=1e-6)


@pytest.mark.parametrize("name", ["numpy", "tensorflow"])
def test_the_blur_is_scipys_away_from_the_edges(name):
    volumes = np.random.default_rng(0).random((2, 15, 17, 16), np.float32)
    ours = blur(volumes, 1.0, pytest.importorskip(name))
    inner = np.s_[:, 5:-5, 5:-5, 5:-5]
    expected = ndimage.gaussian_filter(volumes, (0, 1, 1, 1))
    np.testing.assert_allclose(ours[inner], expected[inner], atol=1e-5)


def test_binomial_smoothing_is_scipys():
    expected = voxels = np.random.default_rng(0).random((5, 7, 6), np.float32)
    for axis in range(3):
        expected = ndimage.convolve1d(expected, [0.25, 0.5, 0.25], axis, mode="nearest")
    np.testing.assert_allclose(smooth(voxels), expected, atol=1e-6)
