import numpy as np
import pytest
import tensorflow as tf
from hypothesis import example, given
from hypothesis import strategies as st
from scipy import signal

from dpnn_tf.models.winograd import TiledConv2D, Tiles


@given(*(st.integers(1, most) for most in (20, 20, 5, 4)))
@example(95, 69, 79, 2)
def test_tiles_and_their_convolution_are_scipys_correlation(height, width, channels, filters):
    images = 0.5 + np.random.default_rng(0).random((2, height, width, channels), np.float32)
    conv = TiledConv2D(filters, (height, width))
    ours = conv(Tiles()(images)).numpy()

    padded = np.pad(images.astype(float), [(0, 0), (1, 1), (1, 1), (0, 0)])
    kernels = np.moveaxis(conv.kernel.numpy().astype(float), -1, 0)
    theirs = np.concatenate([signal.correlate(padded, k[None], "valid") for k in kernels], axis=-1)
    assert ours == pytest.approx(theirs, abs=5e-5)


def test_the_kernels_gradient_is_that_of_a_direct_convolution():
    rng = np.random.default_rng(0)
    images, wanted = (rng.normal(size=(3, 13, 8, depth)).astype("f4") for depth in (5, 2))
    conv = TiledConv2D(2, (13, 8))
    with tf.GradientTape(persistent=True) as tape:
        outputs = conv(Tiles()(images)), tf.nn.conv2d(images, conv.kernel, 1, "SAME")
    ours, theirs = (tape.gradient(output, conv.kernel, tf.constant(wanted)) for output in outputs)
    np.testing.assert_allclose(ours, theirs, atol=1e-4 * np.abs(theirs).max())
