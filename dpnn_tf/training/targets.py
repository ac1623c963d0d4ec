"""What the compression part learns to mimic, scaled into [0, 1] by the pretraining scans alone."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import tensorflow as tf

from data_tools.records.factorisation import left_right_profiles


@dataclass(frozen=True)
class Targets:
    """The paper's targets, or with ``profiles`` ours.

    The paper's is each scan's own factorisation, as stored. Ours applies the leading left-right
    factors of all the deviations together, so that map k means the same thing in every scan.
    """

    low: np.ndarray
    high: np.ndarray
    profiles: np.ndarray | None = None
    """``[x, maps]``."""
    spreads: np.ndarray | None = None
    """Each map's root mean square, before it is scaled."""

    @classmethod
    def of_each_scan(cls, stored: np.ndarray) -> Self:
        return cls(np.minimum(stored.min(), 0), stored.max())

    @classmethod
    def of_the_cohort(cls, slices: np.ndarray, maps: int) -> Self:
        """Factorise ``[scans, y, z, x]``. Zero deviation becomes 0.5, and 6 SD become 0 and 1."""
        profiles = np.zeros((slices.shape[-1], maps), np.float32)
        rank = min(profiles.shape)
        profiles[:, :rank] = left_right_profiles(np.moveaxis(slices, -1, 0), rank)
        spreads = np.sqrt(np.square(slices @ profiles).mean(axis=(0, 1, 2), dtype=float))
        # One scale for all, so that a lesser map's noise is not blown up to the first one's size.
        limit = np.float32(6 * spreads[0] + 1e-6)
        return cls(np.array(-limit), np.array(limit), profiles, spreads)

    def __call__(self, slices: tf.Tensor, stored: np.ndarray) -> tf.Tensor:
        maps = stored if self.profiles is None else tf.matmul(slices, self.profiles)
        return tf.clip_by_value((maps - self.low) / np.maximum(self.high - self.low, 1e-12), 0, 1)
