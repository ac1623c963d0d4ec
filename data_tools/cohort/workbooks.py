"""The worksheets of an Excel workbook, as the person who looks at them sees them."""

import re
import warnings
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any
from xml.etree.ElementTree import Element, iterparse

from openpyxl.reader.excel import ExcelReader
from openpyxl.utils.cell import coordinate_to_tuple
from openpyxl.xml.constants import SHEET_MAIN_NS

from data_tools.cohort.cells import Flaw, Line, Table
from data_tools.cohort.number_formats import as_displayed

_ROW, _MERGE, _FORMULA, _VALUE = (
    f"{{{SHEET_MAIN_NS}}}{tag}" for tag in ("row", "mergeCell", "f", "v")
)
_FIRST_ROUNDED_NUMBER = 10**15
"""Excel keeps fifteen digits of a number."""


@dataclass
class _Layout:
    """What openpyxl's streaming reader leaves out. Its other reader holds every cell in memory."""

    hidden_rows: set[int] = field(default_factory=set)
    uncomputed: set[tuple[int, int]] = field(default_factory=set)
    """The row and position of each formula that has no saved value."""
    merged: dict[int, dict[int, int]] = field(default_factory=lambda: defaultdict(dict))
    """The last row of each merged range, by its first row and first position."""


@contextmanager
def worksheets_in(workbook: Path) -> Iterator[dict[str, Table]]:
    """Open each worksheet as a table, by its name."""
    with warnings.catch_warnings(), workbook.open("rb") as file:
        warnings.filterwarnings("ignore", module="openpyxl")  # about styles that it cannot keep
        reader = ExcelReader(file, read_only=True, data_only=True)
        reader.read()
        parts = {sheet.name: link.target for sheet, link in reader.parser.find_sheets()}
        # Programs that write formulas and cannot compute them ask Excel to, and may save 0 for now.
        settings = reader.archive.read(reader.parser.workbook_part_name)
        is_uncomputed = bool(re.search(rb'fullCalcOnLoad="(1|true)"', settings))
        tables = {}
        for worksheet in reader.wb.worksheets:
            with reader.archive.open(parts[worksheet.title]) as xml:
                layout = _read_layout(xml, zero_is_no_value=is_uncomputed)
            tables[worksheet.title] = _lines(worksheet, layout)
        yield tables


def _read_layout(xml: IO[bytes], *, zero_is_no_value: bool) -> _Layout:
    layout, number = _Layout(), 0
    for _, element in iterparse(xml):
        if element.tag == _ROW:
            number = int(float(element.get("r", number + 1)))
            if element.get("hidden") in ("1", "true") or element.get("ht") == "0":
                layout.hidden_rows.add(number)
            for position, cell in enumerate(element):
                if _is_uncomputed(cell, zero_is_no_value):
                    name = cell.get("r")
                    layout.uncomputed.add(_place_of(name) if name else (number, position))
            element.clear()
        elif element.tag == _MERGE:
            first, _, last = element.attrib["ref"].partition(":")
            top, position = _place_of(first)
            layout.merged[top][position] = _place_of(last or first)[0]
    return layout


def _place_of(name: str) -> tuple[int, int]:
    """Return the row and position of a cell such as B7."""
    row, column = coordinate_to_tuple(name)
    return row, column - 1


def _is_uncomputed(cell: Element, zero_is_no_value: bool) -> bool:
    if cell.find(_FORMULA) is None or cell.get("t") in ("str", "inlineStr"):
        return False  # a formula's text may rightly be empty
    value = cell.findtext(_VALUE)
    return not value or (zero_is_no_value and value == "0")


def _lines(worksheet: Any, layout: _Layout) -> Table:
    """Yield each row. A merged cell's text holds for all its rows, in its first column."""
    worksheet.reset_dimensions()  # some programs write a wrong extent, which cuts rows off
    merged_from: dict[int, tuple[Line, int]] = {}
    for number, cells in enumerate(worksheet.iter_rows(), 1):
        line = Line(number, [], hidden=number in layout.hidden_rows)
        for position, cell in enumerate(cells):
            if (number, position) in layout.uncomputed:
                line.cells.append("")
                line.flaws[position] = "uncomputed"
            elif cell.value is None:
                line.cells.append("")
            else:
                line.cells.append(as_displayed(cell.value, cell.number_format))
                if flaw := _flaw_of(cell):
                    line.flaws[position] = flaw
        if any(line.cells):
            for position, (top, last_row) in merged_from.items():
                if number <= last_row:
                    _copy_cell(top, line, position)
        for position, last_row in layout.merged.get(number, {}).items():
            merged_from[position] = line, last_row
        yield line


def _flaw_of(cell: Any) -> Flaw | None:
    if cell.font.strike:
        return "struck"
    if isinstance(cell.value, int | float) and cell.value >= _FIRST_ROUNDED_NUMBER:
        return "rounded"
    return None


def _copy_cell(source: Line, target: Line, position: int) -> None:
    target.cells.extend([""] * (position + 1 - len(target.cells)))
    target.cells[position] = source.cell(position)
    if position in source.flaws:
        target.flaws[position] = source.flaws[position]
