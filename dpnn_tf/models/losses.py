"""The terms of the pretraining loss, per scan. Maps are ``[batch, height, width, maps]``."""

import tensorflow as tf

SSIM_WINDOW = 6


def mean_squared_error(predicted: tf.Tensor, target: tf.Tensor) -> tf.Tensor:
    return tf.reduce_mean(tf.square(predicted - target), axis=[1, 2, 3])


def structural_similarity(predicted: tf.Tensor, target: tf.Tensor) -> tf.Tensor:
    """Compute the paper's equation 2, averaged over all uniform 6 x 6 windows of maps in [0, 1].

    TensorFlow's window is always Gaussian, so a huge sigma makes it uniform. At ``max_val=1`` its
    constants are the paper's: C1 = 1e-4 and C2 = 9e-4.
    """
    return tf.image.ssim(predicted, target, max_val=1.0, filter_size=SSIM_WINDOW, filter_sigma=1e6)
