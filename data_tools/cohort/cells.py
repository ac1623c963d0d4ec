"""A sheet's rows as text, with what a workbook knows of them beyond the text."""

import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".tab")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")

Flaw = Literal["struck", "uncomputed", "rounded"]
"""A cell is struck out, is a formula with no saved value, or has more digits than Excel keeps."""

_INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b\u200e\u200f\u202a\u202c\x00"))


@dataclass(frozen=True)
class Line:
    """One row of a table. Rows count from 1, and positions in a row from 0."""

    number: int
    cells: list[str]
    flaws: dict[int, Flaw] = field(default_factory=dict)
    hidden: bool = False

    def cell(self, position: int) -> str:
        """Return a cell's text, which is blank beyond the end of a short row."""
        return self.cells[position] if position < len(self.cells) else ""


Table = Iterator[Line]


def clean(text: str) -> str:
    """Remove the invisible characters and outer spaces that come with pasted text."""
    return unicodedata.normalize("NFC", text.translate(_INVISIBLE)).strip()
