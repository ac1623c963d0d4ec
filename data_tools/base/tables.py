"""The CSV files that we write: users' text stays text when a spreadsheet opens them."""

from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from data_tools.base.output import atomic

# A leading apostrophe is escaped too, so that reading undoes it.
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "'")


def _escape(cell: object) -> object:
    if not isinstance(cell, str):
        return cell
    # The csv module quotes a line feed, but would leave a lone carriage return to end the row.
    text = cell.replace("\r", "\n")
    if cell.startswith(_FORMULA_STARTS):
        return f"'{text}"
    return text


def table_text(table: pd.DataFrame) -> str:
    """Return CSV, with an apostrophe before text that a spreadsheet would run as a formula."""
    escaped = {name: table[name].map(_escape) for name in table.select_dtypes(exclude="number")}
    return table.assign(**escaped).to_csv(index=False, lineterminator="\n")


def write_table(table: pd.DataFrame, path: Path, *, guarded: bool = False) -> None:
    """Write `table_text` to a file. For ``guarded``, see `atomic`."""
    with atomic(path, guarded=guarded) as partial:
        partial.write_text(table_text(table), encoding="utf-8", newline="")


def read_table(path: Path, text_columns: Iterable[str]) -> pd.DataFrame:
    """Read what `write_table` wrote. ``text_columns`` keep leading zeros and words like "NA".

    Every other column is of floats.
    """
    table = pd.read_csv(path, dtype=str, keep_default_na=False)
    text = set(text_columns)
    for name, cells in table.items():
        if name in text:
            table[name] = cells.str.removeprefix("'")
        else:
            table[name] = cells.replace("", "nan").astype(float)
    return table
