"""The two signed colour scales. They differ, so that evidence is never read as uptake."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import Colormap, LinearSegmentedColormap

from dpnn_tf.reports.strips import picture_uri

FAINT = 0.2
"""Evidence below this share of the scale's end leaves the scan uncovered."""

EVIDENCE = LinearSegmentedColormap.from_list(
    "evidence",
    [
        (0.0, "#a5ecff"),
        (0.3, "#1668e3"),
        (0.5 - FAINT / 4, "#1668e300"),
        (0.5 + FAINT / 4, "#e0301e00"),
        (0.7, "#e0301e"),
        (1.0, "#ffe45c"),
    ],
)
DEVIATION = colormaps["PuOr_r"]


@dataclass(frozen=True)
class Scale:
    """From ``-limit`` to ``limit``; values beyond take the colours of the ends."""

    colours: Colormap
    limit: float

    @classmethod
    def fitted(cls, colours: Colormap, arrays: Iterable[np.ndarray], quantile: float) -> Self:
        """End a scale at the median array's quantile of non-zero magnitudes, to two digits."""
        ends = [np.quantile(np.abs(array[array != 0]), quantile) for array in arrays if array.any()]
        return cls(colours, float(f"{np.median(ends):.2g}") if ends else 1.0)

    def paint(self, values: np.ndarray, over: np.ndarray | float = 0.5) -> np.ndarray:
        """Colour values as uint8 RGB, over grey levels in [0, 1] where the scale is clear."""
        colour = self.colours(0.5 + values / (2 * self.limit))
        opacity = colour[..., 3:]
        blend = opacity * colour[..., :3] + (1 - opacity) * np.asarray(over)[..., None]
        return np.round(255 * blend).astype(np.uint8)

    @property
    def bar_uri(self) -> str:
        return picture_uri(self.paint(np.linspace(-self.limit, self.limit, 128)[None]))
