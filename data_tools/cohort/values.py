"""Numbers and dates as people type them. A column's other cells may settle what one cannot."""

import re
from datetime import date, timedelta
from typing import TypeVar

from data_tools.cohort.spelling import tokens_of

Value = TypeVar("Value")


_PLAIN = {
    mark: re.compile(rf"[+-]?(\d+[{mark}]?\d*|[{mark}]\d+)(e[+-]?\d{{1,2}})?", re.IGNORECASE)
    for mark in ".,"
}
_GROUPED = {
    mark: re.compile(rf"[+-]?[1-9]\d{{0,2}}([{other}'\u2019\s]\d{{3}})+([{mark}]\d+)?")
    for mark, other in (".,", ",.")
}
_MOST_CHARACTERS = 40

_DATE_ORDERS = ("dmy", "mdy", "ymd")
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_TIME_OF_DAY = re.compile(r"[T,\s]+\d{1,2}:\d\d.*")
_EXCEL_EPOCH = date(1899, 12, 30)
_EARLIEST_SCAN = date(1970, 1, 2)


def number_readings(text: str) -> dict[str, float]:
    """Return the number that the text is under each decimal mark, a point or a comma."""
    text = text.replace("\u2212", "-")
    readings: dict[str, float] = {}
    if len(text) > _MOST_CHARACTERS:
        return readings
    for mark in ".,":
        if _PLAIN[mark].fullmatch(text):
            readings[mark] = float(text.replace(mark, "."))
        elif _GROUPED[mark].fullmatch(text):
            readings[mark] = float(re.sub(rf"[^\d{mark}-]", "", text).replace(mark, "."))
    return readings


def date_readings(text: str) -> dict[str, date]:
    """Return the day of a scan that the text is under each order, such as ``dmy``."""
    text = _TIME_OF_DAY.sub("", text[:_MOST_CHARACTERS]).removesuffix(".0")
    if re.fullmatch(r"\d{5}", text):  # a date in a cell that is formatted as a number
        text = (_EXCEL_EPOCH + timedelta(int(text))).isoformat()
    text = re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3", text)
    numbers = re.findall(r"\d+", text)
    months = [word[:3] for word in tokens_of(text) if word[:3] in _MONTHS]
    if months and numbers:
        numbers.insert(1, str(_MONTHS.index(months[0]) + 1))
    if len(numbers) != 3:
        return {}
    shown_order = None
    if len(numbers[0]) == 4:
        shown_order = "ymd"
    elif months or (re.fullmatch(r"\d\d?\. ?\d\d?\. ?\d{4}", text) and int(numbers[1]) <= 12):
        shown_order = "dmy"  # full stops put the day first
    days = {order: _day_of(numbers, shown_order or order) for order in _DATE_ORDERS}
    return {order: day for order, day in days.items() if day}


def _day_of(numbers: list[str], order: str) -> date | None:
    """Return the day that three numbers are in this order, if a scan can have been made on it."""
    year, month, day = (numbers[order.index(letter)] for letter in "ymd")
    if len(year) == 2:
        year = ("19" if int(year) >= 70 else "20") + year
    try:
        found = date(int(year), int(month), int(day))
    except (ValueError, OverflowError):
        return None
    return found if _EARLIEST_SCAN <= found <= date.today() else None


def settle(readings: list[dict[str, Value]], *, usual: str | None = None) -> list[set[Value]]:
    """Keep of each cell's readings those under a convention that fits the whole column.

    If several fit, and ``usual`` is among them, it is the one. If none does, the column mixes
    conventions and each cell keeps all its readings.
    """
    conventions = [set(reading) for reading in readings if reading]
    fitting = set.intersection(*conventions) if conventions else set()
    if usual in fitting:
        fitting = {usual}
    return [{reading[key] for key in fitting or reading if key in reading} for reading in readings]
