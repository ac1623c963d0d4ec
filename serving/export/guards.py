"""The graph's first steps, which end whatever is not a usable volume in INVALID_ARGUMENT.

Callers in other languages skip our preprocessing, so it cannot be trusted to have run.
"""

import numpy as np
import tensorflow as tf

from data_tools.scan.settings import Preprocessing

SPACE = [1, 2, 3]
SMALLEST_UNIT = 1e-25
"""In smaller units float32 rounds a scan's faint voxels to zero, which would change the answer."""
PEAK_TOLERANCE = 4.0
"""Unscaled data may peak this many times higher or lower than any training scan."""
MIN_BRAIN_UPTAKE = 0.1
"""The share of the cohort's uptake below which the brain's place counts as empty."""


def admit(
    volume: tf.Tensor, preprocessing: Preprocessing, weights: np.ndarray | None, peaks: np.ndarray
) -> tf.Tensor:
    """Check ``[batch, x, y, z]``, multiply it by any voxel ``weights``, and scale its intensity."""
    # The server does not enforce a signature's shape.
    volume = tf.ensure_shape(volume, [None, *preprocessing.grid.shape], name="volume_shape")
    volume = _require(volume, tf.shape(volume)[0] > 0, "The batch holds no volume.")
    if weights is not None:
        volume = volume * weights
    if preprocessing.intensity == "none":
        return _within_training_range(volume, peaks)
    return _scale(volume, by_magnitude=preprocessing.intensity == "magnitude")


def require_brain(scaled: tf.Tensor, regional_means: tf.Tensor, usual_uptake: float) -> tf.Tensor:
    """Pass ``scaled`` on if its brain has a fair share of the cohort's ``usual_uptake``."""
    return _require(
        scaled,
        tf.reduce_mean(regional_means, axis=1) > MIN_BRAIN_UPTAKE * usual_uptake,
        "The volume is empty where the model expects a brain.",
    )


def _require(value: tf.Tensor, holds: tf.Tensor, message: str) -> tf.Tensor:
    """Return ``value`` once ``holds`` is true of every scan.

    All outputs depend on it, so no output filter can skip the check, and the first check to fail
    is the one reported.
    """
    with tf.control_dependencies(
        [tf.raw_ops.Assert(condition=tf.reduce_all(holds), data=[message])]
    ):
        return tf.identity(value)


def _finite_mean(values: tf.Tensor) -> tf.Tensor:
    """Average each scan, and require a finite mean, which any NaN or infinity would spoil."""
    mean = tf.reduce_mean(values, SPACE, keepdims=True)
    return _require(
        mean, tf.math.is_finite(mean), "The volume holds NaN, infinite or overflowing values."
    )


def _scale(volume: tf.Tensor, by_magnitude: bool) -> tf.Tensor:
    """Divide by the mean of the voxels above an eighth of the overall mean, like `preprocess`."""
    values = tf.abs(volume) if by_magnitude else volume
    mean = _finite_mean(values)
    usable = mean > SMALLEST_UNIT
    if by_magnitude:
        usable |= _is_zero(values)
    mean = _require(
        mean, usable, "The volume is empty where the model looks, negative or too faint to scale."
    )
    above = tf.cast(values > mean / 8, tf.float32)
    count = tf.reduce_sum(above, SPACE, keepdims=True)
    total = tf.reduce_sum(above * values, SPACE, keepdims=True)
    return volume * tf.math.divide_no_nan(count, total)


def _within_training_range(volume: tf.Tensor, peak_range: np.ndarray) -> tf.Tensor:
    low, high = peak_range[0] / PEAK_TOLERANCE, peak_range[1] * PEAK_TOLERANCE
    values = tf.abs(volume)
    with tf.control_dependencies([_finite_mean(values)]):
        peak = tf.reduce_max(values, SPACE, keepdims=True)
    return _require(
        volume,
        ((peak >= low) & (peak <= high)) | _is_zero(values),
        "The volume is not in the units of the training data: its largest absolute value is "
        f"expected between {low:.2g} and {high:.2g}.",
    )


def _is_zero(magnitudes: tf.Tensor) -> tf.Tensor:
    """Find the all-zero scans, by their bits: arithmetic takes subnormal numbers for zero."""
    return tf.reduce_max(tf.bitcast(magnitudes, tf.int32), SPACE, keepdims=True) == 0
