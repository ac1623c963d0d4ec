"""A table of text, as the study page, the terminal and manuscript/ all show it."""

from collections.abc import Sequence
from dataclasses import dataclass

from data_tools.base.privacy import MIN_SUBJECTS_PER_GROUP
from dpnn_tf import wording
from dpnn_tf.study.metrics import Scores
from dpnn_tf.study.statistics import Interval

WITHHELD = "withheld"
"""Stands for a figure of fewer than five people."""


@dataclass(frozen=True)
class Table:
    name: str
    """Of its file, and of its element on the page."""
    title: str
    headings: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str = ""
    labels: int = 1
    """How many columns hold words. In the rest, a count may follow a figure after a semicolon."""


def is_too_few(people: int) -> bool:
    """Tell whether a mean of so many people may not be shared. An empty group hides nothing."""
    return 0 < people < MIN_SUBJECTS_PER_GROUP


def percent(fraction: float | None, interval: Interval | None = None) -> str:
    """Write a fraction and its interval in percent, with an en dash."""
    return wording.percent(fraction, interval).replace("-", "\N{EN DASH}")


def points(difference: float, interval: Interval | None) -> str:
    """Write a difference with true minus signs and no plus, so that it starts no formula."""
    return wording.points(difference, interval).replace("+", "").replace("-", "\N{MINUS SIGN}")


def p_value(p: float | None) -> str:
    """Write a p-value with three decimals."""
    if p is None:
        return "undefined"
    return "<0.001" if p < 0.001 else f"{p:.3f}"


def score_cells(scores: Scores, withheld: bool = False) -> list[str]:
    """Write the three overall scores."""
    if withheld:
        return [WITHHELD] * len(wording.SCORE_NAMES)
    return [percent(getattr(scores, name), scores.intervals[name]) for name in wording.SCORE_NAMES]


def listed(names: Sequence[str], last: str = "and") -> str:
    """Join names as ``a, b and c``."""
    return f" {last} ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
