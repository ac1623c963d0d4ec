"""Finding a sheet's header and columns, and reading its rows."""

import re
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

from data_tools.base.findings import RefusalError, refusal
from data_tools.cohort.cells import TEXT_SUFFIXES, Table, tables_in
from data_tools.cohort.listing import Row, some_of
from data_tools.settings import DataSettings

MAX_ROWS = 200_000
_MOST_ROWS_ABOVE_HEADER = 100

# Each column's headings in order of trust: its own name, its plain synonyms, and vaguer words.
_HEADINGS = {
    "subject": (
        "subject",
        "subjectid subjid subj participant participantid patient patientid patid ptid pid "
        "patientno patientnumber subjectno subjectnumber patientcode subjectcode",
        "id case caseid studyid mrn pseudonym code",
    ),
    "path": (
        "path",
        "file filename filepath scanpath scanfile imagepath imagefile petpath petfile nifti",
        "scan image pet folder",
    ),
    "diagnosis": (
        "diagnosis",
        "dx diag diagnose diagnoses finaldiagnosis clinicaldiagnosis",
        "label class group researchgroup condition disease category",
    ),
    "site": ("site", "siteid centre center hospital institution", "scanner"),
    "fold": ("fold", "cvfold"),
}


@dataclass(frozen=True)
class Sheet:
    rows: list[Row]
    columns: frozenset[str]


@dataclass(frozen=True)
class _Header:
    number: int
    cells: list[str]
    candidates: dict[str, list[int]]
    """For each column that was found, the positions whose headings fit it equally well."""


def _key(heading: str) -> str:
    return re.sub(r"[\W_]+", "", heading.casefold())


def _header(number: int, cells: list[str], named: dict[str, str]) -> _Header:
    keys = [_key(cell) for cell in cells]
    taken = {_key(heading) for heading in named.values()}
    candidates = {}
    for column, tiers in _HEADINGS.items():
        wanted = (
            [{_key(named[column])}]
            if column in named
            else [set(tier.split()) - taken for tier in tiers]
        )
        fits = ([at for at, key in enumerate(keys) if key in headings] for headings in wanted)
        if positions := next(filter(None, fits), None):
            candidates[column] = positions
    return _Header(number, cells, candidates)


def _missing(header: _Header, named: dict[str, str], labelled: bool) -> list[str]:
    found = header.candidates
    missing = [column for column in named if column not in found]
    # File names may stand in for IDs only if no column could hold IDs under an unknown heading.
    has_other_columns = sum(map(bool, header.cells)) > len(found)
    if "subject" not in found and ("path" not in found or (labelled and has_other_columns)):
        missing.append("subject")
    if labelled and "diagnosis" not in found:
        missing.append("diagnosis")
    return list(dict.fromkeys(missing))


def _find_header(table: Table, named: dict[str, str], labelled: bool) -> _Header:
    """The first row with all the headings needed, or else the one most like a header."""
    seen = [_Header(0, [], {})]
    for number, cells in enumerate(islice(table, _MOST_ROWS_ABOVE_HEADER), 1):
        seen.append(_header(number, cells, named))
        if not _missing(seen[-1], named, labelled):
            return seen[-1]
    return max(seen, key=_likeness)


def _likeness(header: _Header) -> tuple[int, int]:
    return len(header.candidates), sum(map(bool, header.cells))


def read_sheet(sheet: Path, settings: DataSettings, *, labelled: bool) -> Sheet:
    """Raises `RefusalError` if there is no telling which cells mean what."""
    named = settings.columns.model_dump(exclude_none=True)
    is_text = sheet.suffix.lower() in TEXT_SUFFIXES
    with tables_in(sheet) as tables:
        if not labelled:
            return _read_unlabelled(sheet, tables, named)
        if settings.worksheet and not is_text:
            if settings.worksheet not in tables:
                raise refusal(
                    sheet,
                    f"It has no worksheet {settings.worksheet!r}, only {some_of(tables)}.",
                    "Correct data.worksheet.",
                )
            tables = {settings.worksheet: tables[settings.worksheet]}
        return _read(sheet, tables, named, labelled=True)


def _read_unlabelled(sheet: Path, tables: dict[str, Table], named: dict[str, str]) -> Sheet:
    """Headings that were named for the labelled sheet hold here only if this one has them."""
    tops = {name: list(islice(table, _MOST_ROWS_ABOVE_HEADER)) for name, table in tables.items()}
    present = {_key(cell) for top in tops.values() for cells in top for cell in cells}
    named = {column: heading for column, heading in named.items() if _key(heading) in present}
    whole: dict[str, Table] = {name: chain(tops[name], tables[name]) for name in tables}
    return _read(sheet, whole, named, labelled=False)


def _read(sheet: Path, tables: dict[str, Table], named: dict[str, str], *, labelled: bool) -> Sheet:
    is_text = sheet.suffix.lower() in TEXT_SUFFIXES
    headers, failures = {}, []
    for name, table in tables.items():
        try:
            headers[name] = _find_header(table, named, labelled)
        except RefusalError as error:  # quotes need not make sense under a wrong delimiter
            failures.append(error)
    fitting = [name for name, header in headers.items() if not _missing(header, named, labelled)]
    if not fitting:
        if failures:
            raise failures[0]
        nearest = max(headers.values(), key=_likeness, default=_Header(0, [], {}))
        raise _no_header(sheet, nearest, _missing(nearest, named, labelled), named)
    if len(fitting) > 1 and not is_text:
        raise refusal(
            sheet,
            f"Several worksheets hold a cohort: {some_of(fitting)}.",
            f"Choose one: `--set 'data.worksheet={fitting[0]}'`.",
        )
    best = max(fitting, key=lambda name: _likeness(headers[name]))
    return _rows(sheet, tables[best], headers[best], is_text)


def _no_header(
    sheet: Path, nearest: _Header, missing: list[str], named: dict[str, str]
) -> RefusalError:
    if not any(nearest.cells):
        return refusal(sheet, "It is empty.", "Give the columns subject, path and diagnosis.")
    wanted = [f"{c} ({named[c]!r})" if c in named else c for c in missing]
    return refusal(
        sheet,
        f"No column for the {' or the '.join(wanted)} was found. The likeliest header is row "
        f"{nearest.number}: {some_of(repr(cell[:40]) for cell in nearest.cells if cell)}.",
        f"Head the column `{missing[0]}`, or name it: `--set data.columns.{missing[0]}=HEADING`.",
    )


def _rows(sheet: Path, table: Table, header: _Header, is_text: bool) -> Sheet:
    for column, positions in header.candidates.items():
        if len(positions) > 1:
            raise refusal(
                f"{sheet}, row {header.number}",
                f"Several columns could be the {column}: "
                f"{some_of(repr(header.cells[at]) for at in positions)}.",
                f"Rename the others, or choose: `--set data.columns.{column}=HEADING`.",
            )
    position = {column: at for column, (at,) in header.candidates.items()}
    rows: list[Row] = []
    for number, cells in enumerate(table, header.number + 1):
        if not any(cells) or cells == header.cells:
            continue
        if len(rows) == MAX_ROWS:
            raise refusal(
                sheet, f"It has more rows than the limit of {MAX_ROWS:,}.", "Use a part of it."
            )
        row = Row(f"{sheet}, row {number}")
        for column, at in position.items():
            setattr(row, column, cells[at] if at < len(cells) else "")
        if is_text and any(cells[len(header.cells) :]):
            row.refuse(
                f"It has {len(cells)} cells and the header {len(header.cells)}.",
                "Put quotation marks round text that holds the delimiter.",
            )
        rows.append(row)
    return Sheet(rows, frozenset(position))
