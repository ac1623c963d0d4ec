"""ROC, calibration and learning curves, as SVG.

No user's text goes in: legends are the page's, where any script and any ``$`` is safe. Figures are
made without pyplot and in matplotlib's default style, whatever a notebook has set.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from io import BytesIO
from typing import Any

import matplotlib.style
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter
from sklearn.metrics import auc, roc_curve

from dpnn_tf.reports.rendering import data_uri
from dpnn_tf.study.reliability import CalibrationPoint

_BLUE, _ORANGE, _GREY = "#1f5f99", "#d9730d", "#9aa3ad"
_CLASS_COLOURS = (_BLUE, _ORANGE, "#1a936f", "#b5479b", "#56b4e9", "#7a5c2e", "#222222")
_STYLE: list[Any] = [
    "default",
    {
        "font.size": 8.5,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.edgecolor": _GREY,
        "axes.grid": True,
        "grid.color": "#eceff2",
        "svg.hashsalt": "dpnn",
    },
]
_LEARNING_CURVES = (
    ("pretraining", "loss", "Pretraining loss"),
    ("finetuning", "loss", "Classification loss"),
    ("finetuning", "accuracy", "Classification accuracy"),
)


@dataclass(frozen=True)
class Chart:
    title: str
    uri: str
    legend: Sequence[tuple[str, str]] = ()
    """Each entry's colour and words."""


@matplotlib.style.context(_STYLE)
def roc_chart(probabilities: np.ndarray, labels: np.ndarray, classes: Sequence[str]) -> Chart:
    """A class that every scan has, or none, has no curve."""
    axes, legend = _unit_square("False positive rate", "True positive rate"), []
    for at, (name, colour) in enumerate(zip(classes, _class_colours(len(classes)), strict=True)):
        if 0 < (labels == at).sum() < len(labels):
            false, true, _ = roc_curve(labels == at, probabilities[:, at])
            axes.plot(false, true, color=colour, linewidth=1.5)
            legend.append((colour, f"{name}: AUC {100 * auc(false, true):.1f}%"))
    return Chart("ROC curves", _svg(axes), legend)


@matplotlib.style.context(_STYLE)
def calibration_chart(points: Sequence[CalibrationPoint]) -> Chart:
    axes = _unit_square("Top probability", "Share that was right")
    for point in points:
        axes.vlines(point.confidence, *point.interval, color=_BLUE, linewidth=0.8)
        axes.scatter(point.confidence, point.accuracy, 20, _BLUE, zorder=3)
    return Chart("Calibration", _svg(axes))


@matplotlib.style.context(_STYLE)
def learning_charts(history: pd.DataFrame) -> list[Chart]:
    """A line for each job in history.csv."""
    charts = []
    for stage, measure, title in _LEARNING_CURVES:
        jobs = history[history["job"].str.contains(stage)].groupby("job")
        if not jobs.ngroups:
            continue
        axes, legend = _axes("Epoch", "", height_inches=2.2), []
        for split, colour in (("training", _BLUE), ("validation", _ORANGE)):
            for _, rows in jobs:
                axes.plot(
                    rows["epoch"],
                    rows[f"{split}_{measure}"],
                    "o" if len(rows) == 1 else "-",
                    color=colour,
                    linewidth=1,
                    alpha=max(0.3, jobs.ngroups**-0.3),
                )
            legend.append((colour, split))
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
        if measure == "accuracy":
            axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        charts.append(Chart(title, _svg(axes), legend))
    return charts


def _class_colours(count: int) -> Sequence[str]:
    if count <= len(_CLASS_COLOURS):
        return _CLASS_COLOURS[:count]
    return [to_hex(colour) for colour in matplotlib.colormaps["turbo"](np.linspace(0, 1, count))]


def _axes(x_label: str, y_label: str, height_inches: float) -> Axes:
    figure = Figure((3.1, height_inches), layout="constrained")
    return figure.add_subplot(xlabel=x_label, ylabel=y_label, axisbelow=True)


def _unit_square(x_label: str, y_label: str) -> Axes:
    axes = _axes(x_label, y_label, height_inches=2.9)
    axes.plot([0, 1], [0, 1], "--", color=_GREY, linewidth=0.8)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    return axes


def _svg(axes: Axes) -> str:
    buffer = BytesIO()
    assert isinstance(axes.figure, Figure)
    axes.figure.savefig(buffer, format="svg", metadata={"Date": None})
    return data_uri("image/svg+xml", buffer.getvalue())
