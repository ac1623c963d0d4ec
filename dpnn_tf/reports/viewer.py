"""A volume and its evidence, packed for the slice viewer of ``templates/viewer.js``."""

import zlib
from base64 import b64encode

import numpy as np

from dpnn_tf.reports.brain_maps import BRIGHTEST, Overlay
from dpnn_tf.reports.colours import Scale

_STEPS = 127
"""Evidence is kept in this many steps on either side of zero."""


def viewer_data(overlay: Overlay, scale: Scale | None) -> dict[str, object]:
    """Return what the viewer draws, for JSON. Without a scale it is the scan alone.

    The viewer opens where the evidence for the class is strongest, or else in the middle.
    """
    grid = overlay.grid
    data: dict[str, object] = {
        "shape": grid.shape,
        "voxelMm": grid.voxel_mm,
        "originMm": grid.origin_mm,
        "start": [side // 2 for side in grid.shape],
        "grey": _packed(255 * overlay.grey),
    }
    if scale is None:
        return data
    peak = np.unravel_index(overlay.evidence.argmax(), grid.shape)
    share_of_limit = (overlay.evidence / scale.limit).clip(-1, 1)
    return data | {
        "start": [int(index) for index in peak],
        "evidence": _packed(_STEPS * (1 + share_of_limit)),
        "palette": _packed(255 * scale.colours(np.linspace(0, 1, 2 * _STEPS + 1))),
        "dimming": BRIGHTEST,
    }


def _packed(levels: np.ndarray) -> str:
    """Round levels in [0, 255] to bytes in C order, deflate them, and return them in base64."""
    rounded = np.rint(levels).astype(np.uint8)
    return b64encode(zlib.compress(rounded.tobytes(), level=1)).decode()
