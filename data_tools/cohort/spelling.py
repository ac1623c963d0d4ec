"""When two pieces of text, as people type them, are the same name."""

import re
import unicodedata

_NO_VALUE = re.compile(r"|n\.?/?a\.?|nan|nat|null|[-?.\u2013\u2014]+", re.IGNORECASE)
_EXCEL_ERROR = re.compile(r"#(n/a|nv|\w+[!?]|div/0!)", re.IGNORECASE)


def normalised(text: str) -> str:
    """Return the text without its letter case, stray spaces and final full stop.

    ``1.0`` gives ``1``, since pandas saves whole numbers so in a column with gaps.
    """
    words = unicodedata.normalize("NFKC", text).casefold().split()
    return re.sub(r"^(-?\d+)\.0$", r"\1", " ".join(words)).rstrip(".")


def subject_key(subject: str) -> str:
    """Return the ID without case and leading zeros, since Excel makes 15 of 015."""
    return re.sub(r"(?<![0-9])0+(?=[0-9])", "", normalised(subject))


def words_of(text: str) -> tuple[str, ...]:
    """Split text into its runs of letters and digits, in lower case."""
    return tuple(re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", text).casefold()))


def is_excel_error(text: str) -> bool:
    """Tell whether this is what a failed formula shows, such as ``#REF!``."""
    return bool(_EXCEL_ERROR.fullmatch(text))


def is_no_value(text: str) -> bool:
    """Tell whether a cell is blank or holds a placeholder, such as ``n/a`` or a dash."""
    return bool(_NO_VALUE.fullmatch(text)) or is_excel_error(text)
