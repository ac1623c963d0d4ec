"""Results as tables for the terminal."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING

from rich import box
from rich.console import Console
from rich.table import Table

from dpnn_tf.wording import SCORE_NAMES, SIMULATED, percent, points

if TYPE_CHECKING:
    import pandas as pd

    from dpnn_tf.study.metrics import Scores
    from dpnn_tf.study.results import Study


def _show(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for heading in headings:
        table.add_column(heading, overflow="fold")
    for row in rows:
        table.add_row(*row)
    console = Console(markup=False, emoji=False, highlight=False)
    console.width = console.width if console.is_terminal else 160
    console.print(table)


def _scores(scores: Scores) -> list[str]:
    return [percent(getattr(scores, name), scores.intervals[name]) for name in SCORE_NAMES]


def _class_rows(study: Study) -> list[list[str]]:
    return [
        [name]
        + [
            f"{percent(getattr(rates, rate), rates.intervals[rate])}\n{right}/{total}"
            for rate, (right, total) in rates.counts.items()
        ]
        for name, rates in study.metrics.per_class.items()
    ]


_CLASS_HEADINGS = ("Class", "TPR", "TNR", "PPV", "NPV")


def show_study(study: Study) -> None:
    metrics, description = study.metrics, study.description
    kind = "outside cohort" if description.kind == "evaluation" else "cross-validated"
    print(f"{description.method}, {kind}: {metrics.scans} scans, {metrics.refused} refused. In %,")
    print("with 95% intervals and counts:")
    _show(_CLASS_HEADINGS, _class_rows(study))
    groups = {"all sites": metrics, **metrics.by_site} if metrics.by_site else {"all": metrics}
    _show(
        ["Scans", "", *SCORE_NAMES.values()],
        ([name, str(scores.scans), *_scores(scores)] for name, scores in groups.items()),
    )
    answered = f"Answered {percent(metrics.answered)}% of scans, the rest being indeterminate"
    right = metrics.accuracy_when_answered
    print(answered + ("." if right is None else f"; {percent(right)}% of the answers were right."))
    if description.kind == "cross_validation":
        if (metrics.answered or 0) < 0.5:
            print(
                "Few scans are answered, because the cohort is too small or too hard to show the "
                "error rate in study.target_error (5% by default). Raise it to get more answers."
            )
        print("These scores are of single networks; the exported model is their ensemble.")
    elif not description.overlap_checked:
        print("Overlap with the training data was not checked: an export holds no identities.")
    _close(study.folder, description.simulated)


def show_comparison(folder: Path, studies: Mapping[str, Study]) -> None:
    from dpnn_tf.study.comparison import COMPARISON_FILE, Comparison

    comparison = Comparison.read(folder / COMPARISON_FILE)
    print("Cross-validated on the same folds. In %, with 95% intervals and counts:")
    _show(
        ["Method", *_CLASS_HEADINGS],
        ([method, *row] for method, study in studies.items() for row in _class_rows(study)),
    )
    rows = []
    for method, study in studies.items():
        gap = comparison.differences.get(method, {}).get("balanced_accuracy")
        duration = timedelta(seconds=round(study.description.seconds or 0))
        difference = points(gap.value, gap.interval) if gap else ""
        rows.append([method, *_scores(study.metrics), difference, str(duration)])
    _show(
        ["Method", *SCORE_NAMES.values(), f"Balanced minus {comparison.methods[0]}", "Time"], rows
    )
    _close(folder, any(study.description.simulated for study in studies.values()))


def _close(folder: Path, simulated: bool) -> None:
    from dpnn_tf.study.description import REPORT_FILE

    if simulated:
        print(SIMULATED)
    print(f"Study page: {folder / REPORT_FILE}")


def show_predictions(table: pd.DataFrame) -> None:
    shown = table.drop(columns="message").round(3).astype(object).fillna("").astype(str)
    _show(list(shown), shown.to_numpy().tolist())
    for row in table[(table["status"] != "refused") & (table["message"] != "")].itertuples():
        print(f"{row.path}: {row.message}")
