"""One scan as a ``tf.train.Example`` in a TFRecord file, written and read without TensorFlow.

Worker processes and the baselines never load TensorFlow, and training reads records in any order
by their offsets, which TensorFlow's own reader cannot do.
"""

import struct
from dataclasses import dataclass

import google_crc32c
import numpy as np

_HEADER_BYTES, _FOOTER_BYTES = 12, 4


@dataclass(frozen=True)
class Record:
    """A scan and its pretraining target.

    Half precision halves disk and memory at a rounding error of 0.05%, far below PET noise.
    """

    halves: np.ndarray
    """float16 ``[x, y, z]``; times ``unit`` it is the preprocessed volume."""
    unit: float
    """A power of two that keeps data in any units inside half precision's range."""
    target: np.ndarray
    """float32 ``[y, z, maps]``."""

    @property
    def volume(self) -> np.ndarray:
        return self.halves.astype(np.float32) * np.float32(self.unit)
