"""Scaling a volume's intensity, so that its units do not matter."""

import numpy as np

from data_tools.scan.settings import Intensity


def global_mean(volume: np.ndarray) -> float:
    """Return SPM's global mean: that of the voxels above an eighth of the overall mean, or 0."""
    above = volume > np.float32(volume.mean(dtype=np.float64) / 8)
    return float((volume * above).sum(dtype=np.float64) / max(np.count_nonzero(above), 1))


def intensity_level(volume: np.ndarray, rule: Intensity) -> np.float32:
    """Return the global mean of the values, or of their magnitudes.

    It is 1 for the rule "none", and where that mean is not positive, as in an empty mask.
    """
    if rule == "none":
        return np.float32(1)
    level = global_mean(np.abs(volume) if rule == "magnitude" else volume)
    return np.float32(level if level > 0 else 1)


def scale_intensity(volume: np.ndarray, rule: Intensity) -> np.ndarray:
    """Divide a volume by its `intensity_level`. Doing so twice is harmless."""
    return volume if rule == "none" else volume / intensity_level(volume, rule)
