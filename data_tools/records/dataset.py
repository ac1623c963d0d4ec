"""Records as a ``tf.data.Dataset``. Nothing else in this package imports TensorFlow."""

from collections.abc import Callable, Sequence

import numpy as np
import tensorflow as tf


def labelled_dataset(
    read_volume: Callable[[int], np.ndarray], labels: Sequence[int], shape: tuple[int, ...]
) -> tf.data.Dataset:
    """Pair each label with the volume at its position, which is read when it is needed.

    TensorFlow's own reader cannot start at an offset, so it could not keep the cohort's order.
    """

    def example(position: tf.Tensor, label: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        volume = tf.numpy_function(read_volume, [position], tf.float32, stateful=False)
        return tf.ensure_shape(volume, shape), label

    numbered = tf.data.Dataset.from_tensor_slices(np.array(labels, np.int32)).enumerate()
    return numbered.map(example, num_parallel_calls=tf.data.AUTOTUNE)
