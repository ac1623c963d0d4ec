"""Numbers and dates as people type them. A column's other cells may settle what one cannot."""

import re
from contextlib import suppress
from datetime import date, datetime, timedelta
from typing import TypeVar

from data_tools.cohort.spelling import words_of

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

_DATE_ORDERS = {
    "dmy": ("%d %m %Y", "%d %m %y"),
    "mdy": ("%m %d %Y", "%m %d %y"),
    "ymd": ("%y %m %d",),
}
_PLAIN_DATES = ("%Y %m %d", "%d %b %Y", "%d %b %y", "%b %d %Y", "%b %d %y", "%Y %b %d")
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
    readings = {}
    for order, formats in _DATE_ORDERS.items():
        day = _parse_date(text, (*_PLAIN_DATES, *formats))
        if day and _EARLIEST_SCAN <= day <= date.today():
            readings[order] = day
    if "dmy" in readings and re.fullmatch(r"\d\d?\. ?\d\d?\. ?\d{4}", text):
        return dict.fromkeys(_DATE_ORDERS, readings["dmy"])  # full stops put the day first
    return readings


def _parse_date(text: str, formats: tuple[str, ...]) -> date | None:
    if re.fullmatch(r"\d{5}", text):  # a date in a cell that is formatted as a number
        return _EXCEL_EPOCH + timedelta(int(text))
    text = re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1 \2 \3", text)
    text = re.sub(r"(?<=\d)(st|nd|rd|th)\b|[年月日]", " ", text)
    text = re.sub(r"([A-Za-z]{3})[A-Za-z]*", r" \1 ", text)
    for form in formats:
        with suppress(ValueError):
            return datetime.strptime(" ".join(words_of(text)), form).date()
    return None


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
