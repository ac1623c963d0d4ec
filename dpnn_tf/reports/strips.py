"""Slices side by side in one image. Their labels stay text, which the page lays over it."""

from collections.abc import Sequence
from dataclasses import dataclass
from io import BytesIO

import numpy as np
from PIL import Image

from dpnn_tf.reports.rendering import data_uri

SIDES = {"sagittal": ("P", "A"), "coronal": ("L", "R"), "axial": ("L", "R")}
"""What lies at the left and the right edge of each plane."""


@dataclass(frozen=True)
class Panel:
    pixels: np.ndarray
    """uint8 ``[row, column]`` or ``[row, column, colour]``."""
    plane: str
    caption: str = ""

    @property
    def width(self) -> int:
        return self.pixels.shape[1]

    @property
    def sides(self) -> tuple[str, str]:
        return SIDES[self.plane]


@dataclass(frozen=True)
class Strip:
    uri: str
    width: int
    aspect: float
    """Width over height."""
    panels: Sequence[Panel]


def upright(plane: np.ndarray) -> np.ndarray:
    """Turn two RAS axes into ``[row, column]``: the first runs right and the second upwards."""
    return plane.T[::-1]


def side_by_side(planes: Sequence[np.ndarray]) -> np.ndarray:
    """Join pictures from left to right, centred on a common height, over black."""
    height = max(len(plane) for plane in planes)
    columns = []
    for plane in planes:
        column = np.zeros((height, *plane.shape[1:]), plane.dtype)
        top = (height - len(plane)) // 2
        column[top : top + len(plane)] = plane
        columns.append(column)
    return np.hstack(columns)


def picture_uri(pixels: np.ndarray, lossy: bool = False) -> str:
    """Encode pixels as PNG or, if lossy, as JPEG in a third of the space and a tenth the time."""
    kind, buffer = "jpeg" if lossy else "png", BytesIO()
    Image.fromarray(pixels).save(buffer, kind, quality=85)
    return data_uri(f"image/{kind}", buffer.getvalue())


def strip_of(panels: Sequence[Panel], lossy: bool = False) -> Strip:
    """Join panels into one picture."""
    pixels = side_by_side([panel.pixels for panel in panels])
    return Strip(picture_uri(pixels, lossy), pixels.shape[1], pixels.shape[1] / len(pixels), panels)
