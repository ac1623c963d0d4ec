"""Which voxels moved an answer, and by how much."""

from collections.abc import Callable

import numpy as np
import tensorflow as tf

STEPS = 8

Forward = Callable[[tf.Tensor], dict[str, tf.Tensor]]


def attribute(
    forward: Forward, scaled: tf.Tensor, baseline: np.ndarray | tf.Tensor, chosen: tf.Tensor
) -> tf.Tensor:
    """Integrated gradients (Sundararajan et al., 2017) of the chosen class's log-odds.

    attribution = (scan - baseline) * mean gradient along the line from the baseline to the scan,
    by the midpoint rule. Its unit is log-odds per voxel: a scan's map sums to about its log-odds
    minus the baseline's. The steps run in turn, so memory does not grow with their number.

    ``forward`` maps ``scaled``, ``[batch, x, y, z]``, to a dict with ``logits``; ``chosen`` is a
    boolean ``[batch, classes]`` with one True in each row.
    """
    start = tf.convert_to_tensor(baseline)
    difference = scaled - start

    def add_gradient(step: tf.Tensor, total: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        point = start + (step + 0.5) / STEPS * difference
        with tf.GradientTape() as tape:
            tape.watch(point)
            logits = forward(point)["logits"]
        # The derivative of logit[chosen] - logsumexp(logit[others]) by the logits.
        slope = tf.where(chosen, 1.0, -tf.nn.softmax(tf.where(chosen, logits.dtype.min, logits)))
        return step + 1, total + tape.gradient(logits, point, output_gradients=slope)

    _, total = tf.while_loop(
        lambda step, _: step < STEPS,
        add_gradient,
        (0.0, tf.zeros_like(difference)),
        parallel_iterations=1,
    )
    return difference * total / STEPS
