"""report.html: a run, an evaluation or a comparison."""

from pathlib import Path

from data_tools.output import write_text
from dpnn_tf.reports.rendering import render
from dpnn_tf.study.comparison import COMPARISON_FILE, Comparison
from dpnn_tf.study.record import REPORT_FILE
from dpnn_tf.study.results import Study


def write_study_page(folder: Path, anonymous: bool = False) -> Path:
    compared = folder / COMPARISON_FILE
    names = Comparison.read(compared).methods if compared.exists() else [""]
    studies = [Study.open(folder / name) for name in names]
    lines = [f"{study.record.method}: accuracy {study.metrics.accuracy}" for study in studies]
    path = folder / ("report-anonymous.html" if anonymous else REPORT_FILE)
    write_text(path, render("base.html", title="Study", lines=lines))
    return path
