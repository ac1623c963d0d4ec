"""Results as tables for the terminal. What needs pandas is imported late, for a quick --help."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from datetime import timedelta
from itertools import product
from pathlib import Path
from textwrap import fill
from typing import TYPE_CHECKING

from rich import box
from rich.console import Console
from rich.table import Table as Layout

from dpnn_tf.reports.manuscript import MANUSCRIPT_FOLDER
from dpnn_tf.wording import SIMULATED

if TYPE_CHECKING:
    import pandas as pd

    from dpnn_tf.reports.table_cells import Table
    from dpnn_tf.study.results import Study
    from serving.card import ModelCard

_GAP = 2
"""The spaces between two columns."""
_MERELY_UNSURE = re.compile("The top probability is below|This model answers no scan")
"""Any other reason for an indeterminate scan says that its probabilities mean nothing."""


def show_study(study: Study) -> None:
    """Print a study's scores and notices."""
    from dpnn_tf.reports import score_tables

    description, studies = study.description, {study.description.method: study}
    print(
        f"{description.method}, {'outside cohort' if study.is_evaluation else 'cross-validated'}."
    )
    if len(study.scored):
        print("In %, with 95% intervals and counts:")
        _show_table(score_tables.class_table(studies, shared=False))
        _show_table(score_tables.overall_table(studies, shared=False))
        if len(study.metrics.by_site) > 1:
            _show_table(score_tables.site_table(study))
    _show_notices(study)
    if (study.folder / "model").exists():
        print("These scores are of each fold's own model; the exported model is their ensemble.")
    _close(study.folder, description.simulated)


def show_comparison(folder: Path, studies: Mapping[str, Study]) -> None:
    """Print each method's scores and its differences from the first, and the first's notices."""
    from dpnn_tf.reports import score_tables
    from dpnn_tf.study.comparison import open_comparison

    name, first = next(iter(studies.items()))
    if len(first.scored):
        design = "On one outside cohort" if first.is_evaluation else "On the same folds"
        print(f"{design}. In %, with 95% intervals and counts:")
        _show_table(score_tables.class_table(studies, shared=False))
        _show_table(score_tables.overall_table(studies, shared=False))
    differences = score_tables.difference_table(open_comparison(folder))
    if differences.rows:
        print(f"{differences.title}, in points:")
        _show_table(differences)
    if not first.is_evaluation:
        times = (
            f"{method} {timedelta(seconds=round(study.description.seconds or 0))}"
            for method, study in studies.items()
        )
        print(f"Time: {', '.join(times)}.")
    print(f"Of {name}:")
    _show_notices(first)
    _close(folder, any(study.description.simulated for study in studies.values()))


def show_predictions(table: pd.DataFrame, card: ModelCard) -> None:
    """Print each scan's answer, as the ``card`` words it.

    Only a scan that was answered has a class named. One that is unlike the training cohort has no
    probabilities either.
    """
    from dpnn_tf.reports.rendering import probability

    probabilities = [name for name in table if name.startswith("p_")]
    leading = [name for name in table if name not in (*probabilities, "predicted", "message")]
    rows = []
    for scan in table.to_dict("records"):
        answer, shares = "no answer", [""] * len(probabilities)
        if scan["status"] == "ok":
            answer = card.answer_in_words(scan["predicted"])
        if scan["status"] == "ok" or _MERELY_UNSURE.match(scan["message"]):
            shares = [probability(scan[name]) for name in probabilities]
        rows.append([*(str(scan[name]) for name in leading), answer, *shares])
    _show([*leading, "answer", *probabilities], rows)
    for row in table[(table["status"] != "refused") & (table["message"] != "")].itertuples():
        print(f"{row.path}: {row.message}")


def _show_notices(study: Study) -> None:
    from dpnn_tf.reports.cohort_tables import answers_table
    from dpnn_tf.reports.study_notices import notices_of

    if study.metrics.other_groups or study.metrics.undiagnosed:
        _show_table(answers_table(study, shared=False))
    for notice in notices_of(study):
        print(notice.text)
    context = study.description.context
    if context and context.unused_columns:
        print(f"Columns of the sheet that were not used: {', '.join(context.unused_columns)}.")


def _close(folder: Path, simulated: bool) -> None:
    from dpnn_tf.study.description import REPORT_FILE

    if simulated:
        print(SIMULATED)
    print(f"Study page: {folder / REPORT_FILE}")
    print(f"Figures, tables and methods: {folder / MANUSCRIPT_FOLDER}")


def _show_table(table: Table) -> None:
    """Print a table, in several parts if the terminal is too narrow to keep its figures whole."""
    labels, figures = list(range(table.labels)), range(table.labels, len(table.headings))
    rows = [list(row) for row in table.rows]
    if len(figures) > 2:
        for row, at in product(rows, figures):
            row[at] = row[at].replace("; ", "\n").replace(" (", "\n(")
    columns = zip(table.headings, *rows, strict=True)
    widths = [_GAP + max(map(len, " ".join(column).split()), default=0) for column in columns]
    parts = [labels.copy()]
    for at in figures:
        if parts[-1] != labels and sum(widths[other] for other in (*parts[-1], at)) > _width():
            parts.append(labels.copy())
        parts[-1].append(at)
    for part in parts:
        headings = [fill(table.headings[at], widths[at] - _GAP or 1) for at in part]
        _show(headings, ([row[at] for at in part] for row in rows), table.labels)


def _show(
    headings: Sequence[str], rows: Iterable[Sequence[str]], wrapped: int | None = None
) -> None:
    """Print rows. If ``wrapped`` is given, only so many columns on the left may be wrapped."""
    layout = Layout(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True, show_edge=False)
    for at, heading in enumerate(headings):
        layout.add_column(heading, overflow="fold", no_wrap=wrapped is not None and at >= wrapped)
    for row in rows:
        layout.add_row(*row)
    Console(markup=False, emoji=False, highlight=False, width=_width()).print("", layout, "")


def _width() -> int:
    console = Console()
    return console.width if console.is_terminal else 160
