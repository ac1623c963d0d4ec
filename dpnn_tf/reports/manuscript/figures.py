"""The figures of which the study page has tables or pictures of its own."""

from collections.abc import Mapping
from itertools import groupby

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.transforms import blended_transform_factory

from dpnn_tf.reports.cohort_tables import flow_of, flow_start
from dpnn_tf.reports.colours import Scale
from dpnn_tf.reports.drawing import (
    BLUE,
    COLUMN_INCHES,
    GREY,
    PAGE_INCHES,
    Chart,
    new_axes,
    shortened,
    styled,
    svg_of,
)
from dpnn_tf.reports.strips import Strip, side_by_side
from dpnn_tf.reports.study_report import ClassPictures
from dpnn_tf.reports.table_cells import is_too_few
from dpnn_tf.study.metrics import Scores
from dpnn_tf.study.results import Study
from dpnn_tf.study.subgroups import Subgroup
from dpnn_tf.wording import counted

_LINE_INCHES = 0.15
_LETTER_INCHES = 0.068
_SHADES = LinearSegmentedColormap.from_list("share", ["#f3f6fa", BLUE])


@styled()
def flow_figure(study: Study) -> Chart:
    """Draw the way from the sheet's rows to the scans that were scored."""
    flow, scored = flow_of(study), study.scored
    left_out = [f"Not scored: {sum(flow.left_out.values())}"]
    left_out += [f"{count} {reason}" for reason, count in flow.left_out.items()]
    kept = [f"Scored: {counted(len(scored), 'scan')}"]
    kept[0] += f" of {counted(scored['person'].nunique(), 'subject')}"
    for name in study.description.classes:
        kept.append(
            f"{shortened(name, 36)}: {counted((scored['diagnosis'] == name).sum(), 'scan')}"
        )
    kept_top = len(left_out) + 5
    lines = kept_top + len(kept) + 1
    axes = new_axes(_LINE_INCHES * lines + 0.08, left=0.04, bottom=0.04, right=0.04, top=0.04)
    axes.set(xlim=(0, 1), ylim=(lines, 0))
    axes.set_axis_off()
    _box(axes, [f"{flow_start(study)}: {counted(flow.rows, 'scan')}"], 0, 0)
    _box(axes, left_out, 0.24, 3)
    _box(axes, kept, 0, kept_top)
    arrow = {"arrowstyle": "-|>", "color": "black", "linewidth": 0.8, "shrinkA": 0, "shrinkB": 0}
    middle = 3.5 + len(left_out) / 2
    axes.annotate("", (0.1, kept_top), (0.1, 2), arrowprops=arrow)
    axes.annotate("", (0.24, middle), (0.1, middle), arrowprops=arrow)
    return Chart("flow", "Flow of scans", svg_of(axes), "With each reason for leaving one out.")


@styled()
def confusion_figure(study: Study) -> Chart:
    """Draw the confusion matrix."""
    confusion = study.metrics.confusion
    counts = np.array([list(row.values()) for row in confusion.values()])
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    names = [shortened(name, 14) for name in confusion]
    longest = _LETTER_INCHES * max(map(len, names))
    side = COLUMN_INCHES - longest - 0.55
    is_turned = longest > side / len(names)
    bottom = 0.35 + (longest if is_turned else 0.1)
    axes = new_axes(side + bottom + 0.08, left=longest + 0.41, bottom=bottom)
    axes.pcolormesh(shares, cmap=_SHADES, vmin=0, vmax=1, edgecolors="white", linewidth=1)
    for (row, column), count in np.ndenumerate(counts):
        ink = "white" if shares[row, column] > 0.6 else "black"
        axes.text(column + 0.5, row + 0.5, str(count), color=ink, ha="center", va="center")
    axes.set_xticks(np.arange(len(names)) + 0.5, names, rotation=90 if is_turned else 0)
    axes.set_yticks(np.arange(len(names)) + 0.5, names)
    axes.set(xlabel="Likeliest class", ylabel="Diagnosis", ylim=(len(names), 0), frame_on=False)
    axes.tick_params(length=0)
    note = "Scans, indeterminate ones included. The shade is the share of the row."
    return Chart("confusion", "Confusion matrix", svg_of(axes), note)


@styled()
def subgroup_figure(study: Study) -> Chart | None:
    """Draw a forest plot of the subgroups that have a balanced accuracy."""
    labels: list[str] = [f"All ({study.scored['person'].nunique()})"]
    drawn: dict[int, Scores] = {0: study.metrics}
    for factor, groups in groupby(filter(_has_score, study.subgroups), lambda group: group.factor):
        labels.append(shortened(factor))
        for group in groups:
            drawn[len(labels)] = group.scores
            labels.append(f"{shortened(group.level)} ({group.size})")
    if len(drawn) == 1:
        return None
    margin = 0.25 + 0.85 * _LETTER_INCHES * max(map(len, labels))
    axes = new_axes(0.55 + _LINE_INCHES * len(labels), left=margin)
    values = [100 * (scores.balanced_accuracy or 0) for scores in drawn.values()]
    axes.axvline(values[0], color=GREY, linewidth=0.6)
    for row, scores in drawn.items():
        if interval := scores.intervals["balanced_accuracy"]:
            axes.plot(100 * np.array(interval), [row, row], color=BLUE, linewidth=1)
    axes.plot(values, list(drawn), "s", color=BLUE, markersize=3.5)
    margin_and_row = blended_transform_factory(axes.figure.transFigure, axes.transData)
    for row, label in enumerate(labels):
        start, weight = (0.045, "normal") if row and row in drawn else (0.015, "bold")
        axes.text(start, row, label, transform=margin_and_row, va="center", fontweight=weight)
    axes.set(xlabel="Balanced accuracy (%)", ylim=(len(labels) - 0.4, -0.6), yticks=[])
    axes.spines["left"].set_visible(False)
    axes.locator_params("x", nbins=5)
    note = "With 95% intervals, and the number of people in brackets."
    return Chart("subgroups", "Balanced accuracy in subgroups", svg_of(axes), note)


@styled()
def map_figures(pictures: ClassPictures) -> list[Chart]:
    """Draw the classes' projections and attribution, two columns wide."""
    charts = []
    if pictures.projections:
        svg = _rows_svg(pictures.typical, pictures.projections.scale, "Map value, from neutral")
        note = "The side views that the network classifies, for each class's scans together."
        charts.append(Chart("projections", "Projections by class", svg, note))
    if pictures.attribution:
        svg = _rows_svg(pictures.attribution, pictures.scale, "Log-odds per mL")
        note = (
            f"{pictures.attribution_note} Red to yellow speaks for the class and blue against it; "
            "a low signal can be evidence too. L is the patient's left, and positions are in "
            "millimetres."
        )
        charts.append(Chart("attribution", "Attribution by class", svg, note))
    return charts


def _has_score(group: Subgroup) -> bool:
    return group.scores.balanced_accuracy is not None and not is_too_few(group.size)


def _box(axes: Axes, lines: list[str], left: float, top: float) -> None:
    bottom = top + len(lines) + 1
    corners = [left, 1, 1, left], [top, top, bottom, bottom]
    axes.fill(*corners, facecolor="#f3f6fa", edgecolor=BLUE, linewidth=0.8, clip_on=False)
    for number, line in enumerate(lines):
        weight = "bold" if number == 0 else "normal"
        axes.text(left + 0.03, top + 1 + number, line, va="center", fontweight=weight)


def _rows_svg(strips: Mapping[str, Strip], scale: Scale, unit: str) -> bytes:
    """Draw a row of slices for each class, above their colour scale. Positions are in inches."""
    widest = max(strip.aspect for strip in strips.values())
    row_height = min(1.3, (PAGE_INCHES - 0.3) / widest)
    step, width = row_height + 0.2, max(COLUMN_INCHES, 0.3 + row_height * widest)
    height = len(strips) * step + 0.5
    axes = new_axes(height, width=width, left=0, bottom=0, right=0, top=0)
    for number, (name, strip) in enumerate(strips.items()):
        top, left = 0.03 + number * step, 0.27
        pixels = side_by_side([panel.pixels for panel in strip.panels])
        extent = (left, left + row_height * strip.aspect, top + row_height, top)
        axes.imshow(pixels, extent=extent, interpolation="none")
        label = shortened(name, max(5, int(step / _LETTER_INCHES)))
        axes.text(0.13, top + row_height / 2, label, rotation=90, ha="center", va="center")
        for panel in strip.panels:
            across, below = row_height * panel.width / len(pixels), top + row_height + 0.11
            for side, position in zip(panel.sides, (0.09, across - 0.09), strict=True):
                axes.text(left + position, top + 0.11, side, fontsize=7, color=GREY, ha="center")
            axes.text(left + across / 2, below, panel.caption, fontsize=7, ha="center")
            left += across
    bar = scale.paint(np.linspace(-scale.limit, scale.limit, 128)[None])
    start, end, top = width / 2 - 1.1, width / 2 + 1.1, height - 0.38
    axes.imshow(bar, extent=(start, end, top + 0.1, top), interpolation="none")
    ends = f"\N{MINUS SIGN}{scale.limit:g}", f"+{scale.limit:g}"
    for position, words in ((start, ends[0]), (width / 2, unit), (end, ends[1])):
        axes.text(position, top + 0.24, words, ha="center")
    axes.set(xlim=(0, width), ylim=(height, 0), aspect="auto")
    axes.set_axis_off()
    return svg_of(axes)
