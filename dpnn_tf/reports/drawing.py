"""Figures as SVG, at the width of a journal's column, with text that stays text.

They are made without pyplot and in matplotlib's default style, whatever a notebook has set. Margins
are stated, since measuring the text would draw each figure twice.
"""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from io import BytesIO

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

from dpnn_tf.reports.rendering import data_uri

COLUMN_INCHES, PAGE_INCHES = 3.4, 7.0
BLUE, ORANGE, GREY = "#1f5f99", "#d9730d", "#9aa3ad"

_COLOURS = (BLUE, ORANGE, "#1a936f", "#b5479b", "#56b4e9", "#7a5c2e", "#222222")
_STYLE = {
    "font.size": 8,
    "font.sans-serif": ["Arial", "Helvetica", "Liberation Sans", "DejaVu Sans"],
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.axisbelow": True,
    "grid.color": "#eceff2",
    "legend.frameon": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "dpnn",
}


@dataclass(frozen=True)
class Chart:
    name: str
    """Of its file."""
    title: str
    svg: bytes
    note: str = ""

    @property
    def uri(self) -> str:
        return data_uri("image/svg+xml", self.svg)


@contextmanager
def styled() -> Iterator[None]:
    """Draw in our style. A letter that our font lacks is no fault: the reader's fonts draw it."""
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def new_axes(
    height: float,
    *,
    width: float = COLUMN_INCHES,
    left: float = 0.5,
    bottom: float = 0.42,
    right: float = 0.14,
    top: float = 0.08,
) -> Axes:
    """Make a figure with one pair of axes. Its size and its margins are in inches."""
    box = (left / width, bottom / height, 1 - (left + right) / width, 1 - (bottom + top) / height)
    return Figure((width, height)).add_axes(box)


def svg_of(axes: Axes) -> bytes:
    """Save the axes' figure, with no date in it."""
    buffer = BytesIO()
    assert isinstance(axes.figure, Figure)
    axes.figure.savefig(buffer, format="svg", metadata={"Date": None})
    return buffer.getvalue()


def colours(count: int) -> list[str]:
    """Give colours that can be told apart."""
    if count <= len(_COLOURS):
        return list(_COLOURS[:count])
    return [to_hex(colour) for colour in matplotlib.colormaps["turbo"](np.linspace(0, 1, count))]


def shortened(name: str, most: int = 24) -> str:
    """Make a user's text fit on one line of a figure."""
    line = "".join(letter if letter.isprintable() else " " for letter in name)
    return line if len(line) <= most else f"{line[: most - 1]}…"
