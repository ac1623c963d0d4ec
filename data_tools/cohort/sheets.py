"""Reading a sheet's rows, and saying which of its columns were used."""

from dataclasses import replace
from pathlib import Path

from data_tools.base.findings import Finding, refusal
from data_tools.cohort import rivals
from data_tools.cohort.cells import TEXT_SUFFIXES, Line, Table
from data_tools.cohort.covariates import read_covariates
from data_tools.cohort.header_search import Labels, find_table
from data_tools.cohort.headings import COVARIATES, Header
from data_tools.cohort.listing import Column, Listing, Row, some_of
from data_tools.cohort.spelling import normalised
from data_tools.cohort.tables import tables_in
from data_tools.settings import DataSettings

MAX_ROWS = 200_000

_TOTALS = ("total", "totals", "sum", "mean", "median", "average", "sd", "count")
_OR_LEAVE_OUT = "To go on without such rows, add `--set data.drop_refused=true`."


def read_sheet(sheet: Path, settings: DataSettings, labels: Labels) -> Listing:
    """List a sheet's rows. Raises `RefusalError` if there is no telling which cells mean what."""
    with tables_in(sheet) as tables:
        table_name, header = find_table(sheet, tables, settings, labels)
        lines = _lines_below(sheet, header, tables[table_name])
    units = lines.pop(0) if lines and _holds_units(lines[0], header) else Line(0, [])
    unwanted = {"required": (), "optional": ("fold",), "ignored": ("fold", "diagnosis")}[labels]
    wanted = {name: at for name, at in header.candidates.items() if name not in unwanted}
    where = f"{sheet}, row {header.line.number}"
    positions, findings = _choose_positions(where, replace(header, candidates=wanted), lines)
    fields = {name: at for name, at in positions.items() if name not in COVARIATES}
    rows = [_row_of(sheet, header, line, fields) for line in lines]

    standing = [(row, line) for row, line in zip(rows, lines, strict=True) if not row.withdrawn]
    columns = {
        at: _column_at(at, header, units, [line for _, line in standing])
        for at, heading in enumerate(header.line.cells)
        if heading
    }
    further, absent = _further_covariates(header, positions, settings)
    if labels == "required":
        findings += [_no_such_covariate(where, header, heading) for heading in absent]
    covariates = {name: columns[at] for name, at in (positions | further).items()}
    covariates = {name: covariates[name] for name in covariates if name not in fields}
    findings += read_covariates(
        [row for row, _ in standing], covariates, settings, decimal_comma=table_name == ";"
    )

    used = positions | further
    unused = [column for at, column in columns.items() if at not in used.values()]
    chosen = {name: columns[at] for name, at in fields.items()}
    findings += rivals.check_rivals(where, chosen, unused, settings)
    suspects = unused if labels == "optional" else []
    return Listing(
        rows,
        findings,
        columns={name: columns[at].heading for name, at in used.items()},
        unused_columns=tuple(column.heading for column in unused),
        disease_columns=tuple(c.heading for c in suspects if rivals.lists_diseases(c, settings)),
    )


def _lines_below(sheet: Path, header: Header, table: Table) -> list[Line]:
    """Collect the rows, without empty ones, totals and repeats of the header."""
    first = header.candidates.get("subject") or header.candidates["path"]
    telling = [*first, *header.candidates.get("diagnosis", ())]
    lines: list[Line] = []
    for line in table:
        is_empty = not any(line.cells) and first[0] not in line.flaws
        is_repeat = all(line.cell(at) == header.line.cell(at) for at in telling)
        if is_empty or is_repeat or _is_total(line, header):
            continue
        if len(lines) == MAX_ROWS:
            raise refusal(
                sheet, f"It has more rows than the limit of {MAX_ROWS:,}.", "Use a part of it."
            )
        lines.append(line)
    return lines


def _own_cells(line: Line, header: Header) -> list[str]:
    """Return what a row holds under the subject, the path and the diagnosis."""
    fitting = (header.candidates.get(name, ()) for name in ("subject", "path", "diagnosis"))
    return [line.cell(at) for positions in fitting for at in positions if line.cell(at)]


def _is_total(line: Line, header: Header) -> bool:
    cells = _own_cells(line, header)
    return len(cells) == 1 and normalised(cells[0]).rstrip(":") in _TOTALS


def _holds_units(line: Line, header: Header) -> bool:
    """Tell whether a row names no scan and holds no number, as a row of units does."""
    has_number = any(cell[:1].isdecimal() for cell in line.cells)
    return not _own_cells(line, header) and not line.flaws and not has_number


def _choose_positions(
    where: str, header: Header, lines: list[Line]
) -> tuple[dict[str, int], list[Finding]]:
    """Give each column one position. Several that fit equally well must hold the same."""
    positions, findings = {}, []
    for name, fitting in header.candidates.items():
        others = fitting[1:]
        if all(_same(line, fitting[0], at) for at in others for line in lines):
            positions[name] = fitting[0]
            continue
        headings = some_of(repr(header.line.cell(at)) for at in fitting)
        problem = f"Several columns could be the {name}: {headings}."
        remedy = f"Rename the others, or choose: `--set data.columns.{name}=HEADING`."
        if name not in COVARIATES:
            raise refusal(where, problem, remedy)
        findings.append(Finding(where, f"{problem} None was used.", remedy, "advice"))
    return positions, findings


def _same(line: Line, first: int, second: int) -> bool:
    return normalised(line.cell(first)) == normalised(line.cell(second))


def _column_at(position: int, header: Header, units: Line, lines: list[Line]) -> Column:
    return Column(
        " ".join(header.line.cell(position).split()),
        units.cell(position),
        [line.cell(position) for line in lines],
        {at: line.flaws[position] for at, line in enumerate(lines) if position in line.flaws},
    )


def _further_covariates(
    header: Header, positions: dict[str, int], settings: DataSettings
) -> tuple[dict[str, int], list[str]]:
    """Return the positions of ``data.covariates`` not yet read, and those that have no column."""
    found, absent = {}, []
    for heading in settings.covariates:
        fitting = header.positions_of(heading)
        if normalised(heading) in positions or any(at in positions.values() for at in fitting):
            continue
        if len(fitting) == 1:
            found[heading] = fitting[0]
        else:
            absent.append(heading)
    return found, absent


def _no_such_covariate(where: str, header: Header, heading: str) -> Finding:
    headings = some_of((repr(cell[:40]) for cell in header.line.cells if cell), 30)
    return Finding(
        where,
        f"The covariate {heading!r} must head exactly one column. The headings are {headings}.",
        "Correct the heading or data.covariates.",
    )


def _row_of(sheet: Path, header: Header, line: Line, fields: dict[str, int]) -> Row:
    row = Row(f"{sheet}, row {line.number}")
    for name, at in fields.items():
        setattr(row, name, line.cell(at))
    flaws = {name: line.flaws[at] for name, at in fields.items() if at in line.flaws}
    struck = [name for name, flaw in flaws.items() if flaw == "struck"]
    uncomputed = [name for name, flaw in flaws.items() if flaw == "uncomputed"]
    if line.hidden:
        row.withdraw(
            f"The row of {row.subject or row.path} is hidden or filtered out.",
            f"Unhide it if it belongs, or else delete it. {_OR_LEAVE_OUT}",
        )
    elif struck:
        row.withdraw(
            f"The row of {row.subject or row.path} is struck out (its {', '.join(struck)}).",
            f"Remove the strikethrough if it belongs, or else delete it. {_OR_LEAVE_OUT}",
        )
    elif uncomputed:
        row.withdraw(
            f"Its {' and '.join(uncomputed)} is a formula without a saved value.",
            "Open the workbook in Excel and save it, or type the values in.",
        )
    elif flaws.get("subject") == "rounded":
        row.withdraw(
            f"The ID {row.subject} is stored as a number, which Excel has rounded to 15 digits.",
            "Format the column as text and enter the IDs again.",
        )
    if sheet.suffix.lower() in TEXT_SUFFIXES and any(line.cells[len(header.line.cells) :]):
        row.withdraw(
            f"It has {len(line.cells)} cells and the header {len(header.line.cells)}.",
            "Put quotation marks round text that holds the delimiter.",
        )
    return row
