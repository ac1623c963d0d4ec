"""Keeping the edge of a registered scan from passing for a dim cerebellum.

The model's grid ends within the cerebellum and the pons. A scan that ends at about the same height
comes out of registration a few millimetres short or tilted, with a dark rim that looks like MSA.
"""

import math

import numpy as np

BASE_MM = 6.0
_SUDDEN_DROP = 0.9


def mend_cut_base(volume: np.ndarray, voxel_mm: float) -> np.ndarray:
    """In the lowest `BASE_MM` of ``[x, y, z]``, carry uptake on where it suddenly falls away.

    A voxel is expected to follow the two above it, falling as they fall. PET is too smooth for a
    whole brain to drop well below that, so a scan that reaches lower is all but unchanged.
    """
    mended = volume.copy()
    for z in reversed(range(min(math.ceil(BASE_MM / voxel_mm), volume.shape[2] - 2))):
        here, above, higher = (mended[..., z + step] for step in range(3))
        expected = np.minimum(above, 2 * above - higher)
        np.copyto(here, expected, where=here < _SUDDEN_DROP * expected)
    return mended
