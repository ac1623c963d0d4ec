"""Scaling a volume's intensity, so that its units do not matter."""

import numpy as np

from data_tools.scan.settings import Intensity


def global_mean(volume: np.ndarray) -> float:
    """SPM's global mean: the mean of the voxels above one eighth of the overall mean, or 0."""
    above = volume > np.float32(volume.mean(dtype=np.float64) / 8)
    return float((volume * above).sum(dtype=np.float64) / max(np.count_nonzero(above), 1))


def scale_intensity(volume: np.ndarray, rule: Intensity) -> np.ndarray:
    """Divide by the global mean of the values, or of their magnitudes. Doing so twice is harmless.

    A volume whose global mean is not positive, such as an empty mask, is left as it is.
    """
    if rule == "none":
        return volume
    level = global_mean(np.abs(volume) if rule == "magnitude" else volume)
    return volume / np.float32(level) if level > 0 else volume
