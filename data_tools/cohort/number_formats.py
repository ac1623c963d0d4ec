"""A cell as Excel displays it: the ID P007 may be stored as the number 7 and the format \\P000."""

import re
from functools import cache

from data_tools.cohort.cells import clean

# Quoted text, an escaped character, padding, a bracketed colour or locale, a word, or a character.
_PIECE = re.compile(r'"[^"]*"|[\\_*].|\[[^\]]*\]|General|.', re.IGNORECASE)
_DIGITS = ("0", "#", "?")
_WHOLE_VALUE = ("@", "General", "GENERAL", "general")


def as_displayed(value: object, number_format: str | None) -> str:
    """Return a cell's value with its format's zeros and text, but never rounded or grouped."""
    if value is None:
        return ""
    pieces = _pieces_of(number_format or "General")
    if isinstance(value, str):
        return clean(_fill_whole(pieces, value) if "@" in pieces else value)
    if isinstance(value, bool) or not isinstance(value, int | float):
        return str(value)
    plain = str(int(value)) if value % 1 == 0 else f"{value:.15g}"
    if value < 0 or "e" in plain or _is_arithmetic(pieces):
        return plain
    if any(piece in _WHOLE_VALUE for piece in pieces):
        return clean(_fill_whole(pieces, plain))
    if any(piece in _DIGITS for piece in pieces):
        return clean(_fill_digits(pieces, plain))
    return plain


@cache
def _pieces_of(number_format: str) -> tuple[str, ...]:
    """Split the format's first section, which is for positive numbers, and drop its layout."""
    pieces = []
    for piece in _PIECE.findall(number_format):
        if piece == ";":
            break
        if piece[0] not in "_*[,":
            pieces.append(piece)
    return tuple(pieces)


def _is_arithmetic(pieces: tuple[str, ...]) -> bool:
    """Tell whether the format shows a percentage, an exponent or a fraction."""
    return bool(re.search(r"%|[0#][Ee][+-]|\?/", "".join(p for p in pieces if len(p) == 1)))


def _literal(piece: str) -> str:
    return piece[1:-1] if piece.startswith('"') else piece[-1]


def _fill_whole(pieces: tuple[str, ...], text: str) -> str:
    return "".join(text if piece in _WHOLE_VALUE else _literal(piece) for piece in pieces)


def _fill_digits(pieces: tuple[str, ...], plain: str) -> str:
    """Put the digits in the format's places from the right, so that 000-00 shows 12 as 000-12."""
    whole, _, decimals = plain.partition(".")
    point = pieces.index(".") if "." in pieces else len(pieces)
    places = [at for at in range(point) if pieces[at] in _DIGITS]
    if not places:
        return plain
    shown = ["" if piece in (*_DIGITS, ".") else _literal(piece) for piece in pieces]
    for at in reversed(places):
        if whole:
            shown[at], whole = whole[-1], whole[:-1]
        elif pieces[at] == "0":
            shown[at] = "0"
    shown[places[0]] = whole + shown[places[0]]
    if decimals:
        shown[places[-1]] += "." + decimals.ljust(pieces[point:].count("0"), "0")
    return "".join(shown)
