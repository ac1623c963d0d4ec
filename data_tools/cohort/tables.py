"""Opening a CSV, TSV or Excel file as tables of text."""

import csv
import io
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from xml.etree.ElementTree import ParseError

from data_tools.base.findings import refusal
from data_tools.cohort.cells import TEXT_SUFFIXES, WORKBOOK_SUFFIXES, Line, Table, clean
from data_tools.scan.reading.files import is_hidden

MAX_SHEET_BYTES = 200_000_000
"""For a workbook, once unzipped."""

_SAVE_AGAIN = 'Save it as an Excel workbook (.xlsx) or as "CSV UTF-8".'


def is_sheet(path: Path) -> bool:
    """Tell whether a path is named as a CSV, TSV or Excel file."""
    return path.suffix.lower() in TEXT_SUFFIXES + WORKBOOK_SUFFIXES and not path.is_dir()


def sheets_in(folder: Path) -> list[Path]:
    """List the sheets that lie directly in a folder."""
    return sorted(path for path in folder.iterdir() if is_sheet(path) and not is_hidden(path.name))


@contextmanager
def tables_in(sheet: Path) -> Iterator[dict[str, Table]]:
    """Open each way to see the file as a table: by worksheet, or by delimiter."""
    try:
        _check_size(sheet, sheet.stat().st_size)
        if sheet.suffix.lower() in WORKBOOK_SUFFIXES:
            from data_tools.cohort.workbooks import worksheets_in  # openpyxl is slow to load

            with zipfile.ZipFile(sheet) as archive:
                _check_size(sheet, sum(member.file_size for member in archive.infolist()))
            with worksheets_in(sheet) as worksheets:
                yield worksheets
        elif sheet.suffix.lower() in TEXT_SUFFIXES:
            text = sheet.read_text(encoding="utf-8-sig")
            yield {delimiter: _split(sheet, text, delimiter) for delimiter in ",;\t|"}
        else:
            raise refusal(sheet, "This is not a .csv, .tsv or .xlsx sheet.", _SAVE_AGAIN)
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise refusal(
            sheet, f"Its text encoding is not UTF-8 (see line {line}).", _SAVE_AGAIN
        ) from error
    except (OSError, zipfile.BadZipFile, zlib.error, ParseError, KeyError, ValueError) as error:
        raise refusal(
            sheet, f"It cannot be read: it is damaged or locked ({error}).", _SAVE_AGAIN
        ) from error


def _check_size(sheet: Path, size: int) -> None:
    if size > MAX_SHEET_BYTES:
        raise refusal(
            sheet,
            f"It holds {size:,} bytes; the limit for a sheet is {MAX_SHEET_BYTES:,}.",
            "Keep only the cohort's rows and columns.",
        )


def _split(sheet: Path, text: str, delimiter: str) -> Table:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    last_line = 0
    try:
        for number, cells in enumerate(reader, 1):
            lines = [line for cell in cells for line in cell.split("\n")[1:]]
            # A remark may run over lines, but one that holds whole rows has swallowed patients.
            if any(line.count(delimiter) >= max(len(cells) - 1, 1) for line in lines):
                raise csv.Error("a quoted cell takes in the rows after it")
            last_line = reader.line_num
            yield Line(number, [clean(cell) for cell in cells])
    except csv.Error as error:
        raise refusal(
            f"{sheet}, line {last_line + 1}",
            f"A quotation mark is not closed ({error}).",
            "Close or remove it, or save the sheet as .xlsx.",
        ) from error
