"""Age, sex, disease duration, scan date and the user's own covariates, from their columns."""

import re
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from statistics import median

from data_tools.base.findings import Finding
from data_tools.cohort.diagnoses import is_placeholder
from data_tools.cohort.headings import COVARIATES, heading_key
from data_tools.cohort.listing import Column, Row, some_of
from data_tools.cohort.spelling import commonest_spellings, normalised
from data_tools.cohort.values import date_readings, number_readings, settle
from data_tools.settings import DataSettings


@dataclass(frozen=True)
class _Doubt:
    """Why a cell gives no value. ``problem`` completes the words "These values"."""

    problem: str
    remedy: str = "Correct them, or leave them blank."


_Value = float | str | _Doubt

_MOST_YEARS = {"age": 120, "duration": 70}
_MOST_USUAL_DURATION = 15
"""A median above this, under a heading with no unit, suggests months."""
_PER_YEAR = {
    "y|yo|yrs?|years?( old)?|a|j|jahren?|岁|年": 1.0,
    "m|mos?|mths?|months?|monaten?|月|个月": 12.0,
    "w|wks?|weeks?": 365.25 / 7,
    "d|days?": 365.25,
}
_BEFORE_UNIT = re.compile(r"\s*(?=(?!e[+-]?\d)[^\W\d]|$)")
_SEXES = {
    **dict.fromkeys(("m", "male", "man", "männlich", "mann", "masculin", "homme", "男"), "M"),
    **dict.fromkeys(("f", "female", "woman", "w", "weiblich", "frau", "féminin", "femme"), "F"),
    "女": "F",
}
_FLAWS = {
    "struck": _Doubt("are struck out"),
    "uncomputed": _Doubt(
        "are formulas without a saved value", "Open the workbook in Excel and save it."
    ),
}
_EITHER_MARK = _Doubt(
    "could have a decimal mark or a thousands separator",
    "Write them without separators, or with one more decimal.",
)


def read_covariates(
    rows: list[Row], columns: dict[str, Column], settings: DataSettings, *, decimal_comma: bool
) -> list[Finding]:
    """Fill in the rows' covariates, and name the values that cannot be used.

    These are errors in a column that the user has asked for, and otherwise advice.
    ``decimal_comma`` says that the sheet may come from where 1.234 is a thousand and more.
    """
    asked = set(map(heading_key, settings.covariates))
    asked.update(map(heading_key, settings.columns.model_dump(exclude_none=True)))
    findings = []
    for name, column in columns.items():
        filled = {at: cell for at, cell in enumerate(column.cells) if not is_placeholder(cell)}
        heading = f"{column.heading} {column.unit}"
        read = _read(name, heading, list(filled.values()), settings, decimal_comma)
        values = dict(zip(filled, read, strict=True))
        values.update({at: _FLAWS[flaw] for at, flaw in column.flaws.items() if flaw in _FLAWS})
        doubted = defaultdict(list)
        for at, value in sorted(values.items()):
            if name == "duration" and _exceeds_age(value, rows[at]):
                value = _Doubt("are longer than the person's age")
            if isinstance(value, _Doubt):
                doubted[value].append((rows[at], column.cells[at]))
            else:
                rows[at].covariates[name] = value
        is_asked = not asked.isdisjoint((heading_key(name), heading_key(column.heading)))
        findings += [_finding(column, doubt, cells, is_asked) for doubt, cells in doubted.items()]
    return findings


def _finding(
    column: Column, doubt: _Doubt, cells: list[tuple[Row, str]], is_asked: bool
) -> Finding:
    listed = some_of(f"{cell[:40]!r} ({row.subject or row.path})" for row, cell in cells)
    where = cells[0][0].where + (" and others" if len(cells) > 1 else "")
    problem = f"These values of {column.heading!r} {doubt.problem}: {listed}."
    if is_asked:
        return Finding(where, problem, doubt.remedy)
    return Finding(where, f"{problem} They count as missing.", doubt.remedy, "advice")


def _exceeds_age(duration: _Value, row: Row) -> bool:
    age = row.covariates.get("age")
    return isinstance(duration, float) and isinstance(age, float) and duration > age


def _read(
    name: str, heading: str, cells: list[str], settings: DataSettings, decimal_comma: bool
) -> list[_Value]:
    if name not in COVARIATES:
        return _numbers_or_text(cells, decimal_comma)
    if name == "sex":
        return _sexes(heading, cells)
    if name == "scan_date":
        return _dates(heading, cells, settings.date_order)
    return _years(name, heading, cells)


def _per_year(unit: str) -> float | None:
    return next((count for names, count in _PER_YEAR.items() if re.fullmatch(names, unit)), None)


def _years(name: str, heading: str, cells: list[str]) -> list[_Value]:
    """Read ages or durations, in the unit of the cell, else of the heading, else in years."""
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading).casefold())
    spelt_out = re.findall(r"year|month|monat|week|day", heading_key(heading))
    headed = next(filter(None, map(_per_year, words + spelt_out)), None)
    readings, without_unit = [], []
    for cell in cells:
        number, unit = _BEFORE_UNIT.split(normalised(cell[:40]), maxsplit=1)
        per_year = _per_year(unit) if unit else headed or 1.0
        numbers = number_readings(number)
        if not unit and not headed and numbers:
            without_unit.append(min(numbers.values()))
        years = {mark: value / per_year for mark, value in numbers.items() if per_year}
        readings.append({mark: value for mark, value in years.items() if _is_possible(name, value)})
    if name == "duration" and without_unit and median(without_unit) > _MOST_USUAL_DURATION:
        remedy = "Add `(months)` or `(years)` to the heading."
        return [_Doubt("look like months, but have no unit", remedy)] * len(cells)
    impossible = _Doubt(f"are not a possible {name}, from 0 to {_MOST_YEARS[name]} years")
    return [_only(values, impossible, _EITHER_MARK) for values in settle(readings)]


def _is_possible(name: str, years: float) -> bool:
    if name == "age" and years == 0:
        return False  # what a formula gives for a blank
    return 0 <= years <= _MOST_YEARS[name]


def _only(values: Collection[float | str], if_none: _Doubt, if_several: _Doubt) -> _Value:
    if not values:
        return if_none
    return next(iter(values)) if len(values) == 1 else if_several


def _sexes(heading: str, cells: list[str]) -> list[_Value]:
    """Read words, and the numbers that the heading explains: ``Sex (1=M, 2=F)``."""
    legend = re.findall(r"(\d)\s*[=:]\s*(\w+)", heading.casefold())
    legend += [
        (code, word) for word, code in re.findall(r"(\w+)\s*[=:]\s*(\d)", heading.casefold())
    ]
    codes = {code: _SEXES[word] for code, word in legend if word in _SEXES}
    names = list(map(normalised, cells))
    unexplained = {name for name in names if name in ("0", "1", "2") and name not in codes}
    if len(codes) == 1 and len(unexplained) == 1:
        codes[unexplained.pop()] = "F" if "M" in codes.values() else "M"
    doubt = _Doubt(
        "are neither M nor F", "Write M or F, or explain numbers in the heading: `Sex (1=M, 2=F)`."
    )
    return [codes.get(name) or _SEXES.get(name, doubt) for name in names]


def _dates(heading: str, cells: list[str], order: str | None) -> list[_Value]:
    headed = re.search(r"d+m+y+$|m+d+y+$|y+m+d+$", heading_key(heading))
    if headed and not order:
        order = "".join(dict.fromkeys(headed[0]))
    readings = [
        {key: day.isoformat() for key, day in date_readings(cell).items() if order in (None, key)}
        for cell in cells
    ]
    impossible = _Doubt("are not a date between 1970 and today", "Write them as 2024-01-31.")
    ambiguous = _Doubt(
        "could have the day or the month first",
        "Say which with `--set data.date_order=dmy`, `mdy` or `ymd`.",
    )
    return [_only(values, impossible, ambiguous) for values in settle(readings)]


def _numbers_or_text(cells: list[str], decimal_comma: bool) -> list[_Value]:
    """Read a column as numbers if most of it is, and otherwise as the names of groups."""
    readings = list(map(number_readings, cells))
    has_codes = any(re.fullmatch(r"0\d+", cell) for cell in cells)
    if has_codes or 2 * sum(map(bool, readings)) <= len(cells):
        spellings = commonest_spellings(cells)
        return [spellings[normalised(cell)] for cell in cells]
    # A point is a decimal mark in a sheet that is not German or the like; a comma may be either.
    is_plain = not decimal_comma and not any("," in cell for cell in cells)
    settled = settle(readings, usual="." if is_plain else None)
    missing_code = _Doubt("look like a code for a missing value", "Leave them blank.")
    return [
        missing_code
        if re.fullmatch(r"-99+", normalised(cell))
        else _only(values, _Doubt("are not numbers, as the others are"), _EITHER_MARK)
        for cell, values in zip(cells, settled, strict=True)
    ]
