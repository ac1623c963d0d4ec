"""The cells of a CSV, TSV or Excel file, as text."""

import csv
import io
import re
import unicodedata
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from xml.etree.ElementTree import ParseError

from data_tools.base.findings import refusal

MAX_SHEET_BYTES = 200_000_000
"""For a workbook, once unzipped."""
TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".tab")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")

Table = Iterator[list[str]]

_INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b\u200e\u200f\u202a\u202c\x00"))
_SAVE_AGAIN = 'Save it as an Excel workbook (.xlsx) or as "CSV UTF-8".'


def clean(text: str) -> str:
    return unicodedata.normalize("NFC", text.translate(_INVISIBLE)).strip()


@contextmanager
def tables_in(sheet: Path) -> Iterator[dict[str, Table]]:
    """Each way to see the file as a table: by worksheet, or by delimiter."""
    try:
        _check_size(sheet, sheet.stat().st_size)
        if sheet.suffix.lower() in WORKBOOK_SUFFIXES:
            with _worksheets(sheet) as worksheets:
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
    except (OSError, zipfile.BadZipFile, ParseError, KeyError, ValueError) as error:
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
        for cells in reader:
            lines = [line for cell in cells for line in cell.split("\n")[1:]]
            # A remark may run over lines, but one that holds whole rows has swallowed patients.
            if any(line.count(delimiter) >= max(len(cells) - 1, 1) for line in lines):
                raise csv.Error("a quoted cell takes in the rows after it")
            last_line = reader.line_num
            yield [clean(cell) for cell in cells]
    except csv.Error as error:
        raise refusal(
            f"{sheet}, line {last_line + 1}",
            f"A quotation mark is not closed ({error}).",
            "Close or remove it, or save the sheet as .xlsx.",
        ) from error


@contextmanager
def _worksheets(sheet: Path) -> Iterator[dict[str, Table]]:
    import openpyxl

    with zipfile.ZipFile(sheet) as archive:
        _check_size(sheet, sum(member.file_size for member in archive.infolist()))
    with warnings.catch_warnings(), sheet.open("rb") as file:
        warnings.filterwarnings("ignore", module="openpyxl")  # about styles that it cannot keep
        tables = {}
        for worksheet in openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets:
            worksheet.reset_dimensions()  # some programs write a wrong extent, which cuts rows off
            tables[worksheet.title] = (
                [_as_shown(cell.value, cell.number_format) for cell in row]
                for row in worksheet.iter_rows()
            )
        yield dict(tables)


def _as_shown(value: object, number_format: str | None) -> str:
    """Excel stores the ID 007 as the number 7 with the format 000, and P007 with "P"000."""
    if isinstance(value, int | float) and not isinstance(value, bool) and value % 1 == 0:
        padded = re.fullmatch(r'(?:"([^"]*)")?(0+)', number_format or "")
        prefix, zeros = padded.groups("") if padded else ("", "")
        return prefix + str(int(value)).zfill(len(zeros))
    return "" if value is None else clean(str(value))
