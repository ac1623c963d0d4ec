"""Finding the worksheet or delimiter, and the row, at which a sheet's table starts."""

from itertools import chain, islice
from pathlib import Path
from typing import Literal

from data_tools.base.findings import RefusalError, refusal
from data_tools.cohort.cells import TEXT_SUFFIXES, Line, Table
from data_tools.cohort.headings import Header, as_header, heading_key
from data_tools.cohort.listing import some_of
from data_tools.settings import DataSettings

Labels = Literal["required", "optional", "ignored"]
"""What is asked of a source's diagnoses."""

_MOST_ROWS_ABOVE_HEADER = 100
_NO_HEADER = Header(Line(0, []), {})


def find_table(
    sheet: Path, tables: dict[str, Table], settings: DataSettings, labels: Labels
) -> tuple[str, Header]:
    """Return the name and header of the table that lists scans, and move it on to its first row."""
    named = settings.columns.model_dump(exclude_none=True)
    is_text = sheet.suffix.lower() in TEXT_SUFFIXES
    names = list(tables)
    if labels == "ignored":
        named = _present_in(tables, named)
    elif settings.worksheet and not is_text:
        if settings.worksheet not in tables:
            raise refusal(
                sheet,
                f"It has no worksheet {settings.worksheet!r}, only {some_of(tables)}.",
                "Correct data.worksheet.",
            )
        names = [settings.worksheet]
    headers, failures = {}, []
    for name in names:
        try:
            headers[name] = _find_header(tables[name], named, labels)
        except RefusalError as error:  # quotes need not make sense under a wrong delimiter
            failures.append(error)
    fitting = [name for name, header in headers.items() if not _missing(header, named, labels)]
    if not fitting:
        if failures:
            raise failures[0]
        nearest = max(headers.values(), key=_rank, default=_NO_HEADER)
        raise _no_header(sheet, nearest, _missing(nearest, named, labels), named)
    if len(fitting) > 1 and not is_text:
        raise refusal(
            sheet,
            f"Several worksheets hold a cohort: {some_of(fitting)}.",
            f"Choose one: `--set 'data.worksheet={fitting[0]}'`.",
        )
    best = max(fitting, key=lambda name: _rank(headers[name]))
    # A header of two rows has cells merged down both, and its finer headings in the second.
    below = next(tables[best], _NO_HEADER.line)
    second = as_header(below, named)
    if not _missing(second, named, labels) and _rank(second) > _rank(headers[best]):
        return best, second
    tables[best] = chain([below], tables[best])
    return best, headers[best]


def _present_in(tables: dict[str, Table], named: dict[str, str]) -> dict[str, str]:
    """Keep those of the headings named for the labelled sheet that this one has too."""
    present: set[str] = set()
    for name, table in tables.items():
        top = list(islice(table, _MOST_ROWS_ABOVE_HEADER))
        present.update(heading_key(cell) for line in top for cell in line.cells)
        tables[name] = chain(top, table)
    return {column: heading for column, heading in named.items() if heading_key(heading) in present}


def _find_header(table: Table, named: dict[str, str], labels: Labels) -> Header:
    """Return the first row with all the headings needed, or else the one most like a header."""
    seen = [_NO_HEADER]
    for line in islice(table, _MOST_ROWS_ABOVE_HEADER):
        seen.append(as_header(line, named))
        if not _missing(seen[-1], named, labels):
            return seen[-1]
    return max(seen, key=_rank)


def _rank(header: Header) -> tuple[int, int]:
    return len(header.candidates), header.width


def _missing(header: Header, named: dict[str, str], labels: Labels) -> list[str]:
    found = header.candidates
    missing = [column for column in named if column not in found]
    # File names may stand in for IDs only if no column could hold IDs under an unknown heading.
    may_hold_ids = labels == "required" and header.width > len(found)
    if "subject" not in found and ("path" not in found or may_hold_ids):
        missing.append("subject")
    if labels == "required" and "diagnosis" not in found:
        missing.append("diagnosis")
    return list(dict.fromkeys(missing))


def _no_header(
    sheet: Path, nearest: Header, missing: list[str], named: dict[str, str]
) -> RefusalError:
    if not nearest.width:
        return refusal(sheet, "It is empty.", "Give the columns subject, path and diagnosis.")
    wanted = [f"{column} ({named[column]!r})" if column in named else column for column in missing]
    headings = some_of(repr(cell[:40]) for cell in nearest.line.cells if cell)
    return refusal(
        sheet,
        f"No column for the {' or the '.join(wanted)} was found. The likeliest header is row "
        f"{nearest.line.number}: {headings}.",
        f"Head the column `{missing[0]}`, or name it: `--set data.columns.{missing[0]}=HEADING`.",
    )
