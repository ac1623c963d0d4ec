"""ROC, calibration and learning curves, which the study page and manuscript/ share."""

from collections.abc import Mapping
from itertools import cycle

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.ticker import MaxNLocator, PercentFormatter
from sklearn.metrics import auc, roc_curve

from data_tools.base.privacy import MIN_SUBJECTS_PER_GROUP
from dpnn_tf.reports import drawing
from dpnn_tf.reports.drawing import BLUE, GREY, ORANGE, Chart, new_axes, styled, svg_of
from dpnn_tf.study.results import Study
from dpnn_tf.wording import percent

_DASHES = ("-", "--", "-.", ":")
_LEARNING_CURVES = (
    ("pretraining", "loss", "Pretraining loss"),
    ("finetuning", "loss", "Classification loss"),
    ("finetuning", "accuracy", "Classification accuracy"),
)


@styled()
def roc_chart(study: Study) -> Chart | None:
    """Draw each class against the rest."""
    classes = study.description.classes
    curves = {name: (study.scored, name) for name in classes if _has_curve(study.scored, name)}
    if not curves:
        return None
    note = "Each class against the rest."
    if len(curves) < len(classes):
        note += " A curve needs five people on each side."
    return Chart("roc", "ROC curves", _roc_svg(curves), note)


@styled()
def overlaid_roc_charts(
    tables: Mapping[str, pd.DataFrame], classes: tuple[str, ...]
) -> list[Chart]:
    """Draw a chart for each class, with a curve for each method's predictions."""
    return [
        Chart(
            f"roc-methods-{number}",
            f"ROC curves of {name}",
            _roc_svg({method: (table, name) for method, table in tables.items()}, name),
            f"Each method on the same scans, {name} against the rest.",
        )
        for number, name in enumerate(classes, start=1)
        if _has_curve(next(iter(tables.values())), name)
    ]


@styled()
def calibration_chart(study: Study) -> Chart | None:
    """Draw accuracy against top probability, under the prior that the model claims."""
    points = study.calibration
    if not points:
        return None
    axes = _unit_square("Top probability (%)", "Share that was right (%)")
    confidence = [100 * point.confidence for point in points]
    low, high = ([100 * point.interval[end] for point in points] for end in (0, 1))
    people = sum(point.people for point in points)
    sizes = [10 + 70 * point.people / people for point in points]
    axes.vlines(confidence, low, high, color=BLUE, linewidth=0.8)
    axes.scatter(confidence, [100 * point.accuracy for point in points], sizes, BLUE, zorder=3)
    prior = "equally common" if study.description.equal_prior else "as common as they are here"
    note = (
        "Sound probabilities lie on the diagonal. Larger dots hold more people, and lines are 95% "
        f"intervals. With the classes {prior}, the expected calibration error is "
        f"{percent(study.calibration_error)} points."
    )
    return Chart("calibration", "Calibration", svg_of(axes), note)


@styled()
def learning_charts(history: pd.DataFrame) -> list[Chart]:
    """Draw a line for each job in history.csv."""
    charts = []
    for stage, measure, title in _LEARNING_CURVES:
        epochs = history[history["job"].str.contains(stage)]
        if not len(epochs):
            continue
        axes, jobs = new_axes(2.4, left=0.62, top=0.26), [rows for _, rows in epochs.groupby("job")]
        ends = epochs.groupby("job").tail(1)
        for split, colour in (("training", BLUE), ("validation", ORANGE)):
            column = f"{split}_{measure}"
            lines = [np.column_stack([rows["epoch"], rows[column]]) for rows in jobs]
            opacity = max(0.3, len(jobs) ** -0.3)
            axes.add_collection(LineCollection(lines, colors=colour, linewidths=1, alpha=opacity))
            axes.plot(ends["epoch"], ends[column], ".", color=colour, markersize=3, label=split)
        axes.set(xlabel="Epoch", ylabel=title)
        axes.autoscale()
        axes.grid()
        axes.legend(loc="lower center", bbox_to_anchor=(0.5, 0.98), ncols=2, markerscale=3)
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
        axes.yaxis.set_major_locator(MaxNLocator(4))
        if measure == "accuracy":
            axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        note = "A line for each network that was trained."
        charts.append(Chart(f"learning-{stage}-{measure}", title, svg_of(axes), note))
    return charts


def _has_curve(scored: pd.DataFrame, name: str) -> bool:
    has = scored["diagnosis"] == name
    return min(scored["person"][side].nunique() for side in (has, ~has)) >= MIN_SUBJECTS_PER_GROUP


def _roc_svg(curves: Mapping[str, tuple[pd.DataFrame, str]], title: str = "") -> bytes:
    """Draw, for each label, the curve of one class in one table."""
    axes = _unit_square("100 \N{MINUS SIGN} specificity (%)", "Sensitivity (%)")
    styles = zip(drawing.colours(len(curves)), cycle(_DASHES))
    lines, labels = [], []
    for (label, (table, name)), (colour, dashes) in zip(curves.items(), styles, strict=True):
        false, true, _ = roc_curve(table["diagnosis"] == name, table[f"p_{name}"])
        lines += axes.plot(100 * false, 100 * true, dashes, color=colour, linewidth=1.3)
        labels.append(f"{drawing.shortened(label)}: AUC {percent(auc(false, true))}%")
    axes.legend(lines, labels, loc="lower right", title=drawing.shortened(title), alignment="left")
    return svg_of(axes)


def _unit_square(x_label: str, y_label: str) -> Axes:
    axes = new_axes(3.26)
    axes.plot([0, 100], [0, 100], color=GREY, linewidth=0.6)
    axes.set(xlabel=x_label, ylabel=y_label, xlim=(-2, 102), ylim=(-2, 102))
    axes.grid()
    return axes
