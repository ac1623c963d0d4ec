"""When two pieces of text, as people type them, are the same name."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

_NO_VALUE = re.compile(r"|n\.?/?a\.?|nan|nat|null|[-?.\u2013\u2014]+", re.IGNORECASE)
_EXCEL_ERROR = re.compile(r"#(n/a|nv|\w+[!?]|div/0!)", re.IGNORECASE)
_VISIT = re.compile(
    r"[-_ ./(]?((?<![^\W\d_])|(?-i:(?<=[a-z])(?=[A-Z])))"
    r"(base[-_ ]?line|(follow[-_ ]?up|retest|rescan|repeat)(\d(?!\d))?"
    r"|(visit|session|ses|time[-_ ]?point|tp)[-_ ]?0?\d(?!\d))(?![^\W\d_])\)?",
    re.IGNORECASE,
)
_GENERIC_WORDS = {
    *("pet", "fdg", "ct", "brain", "scan", "scans", "image", "img", "data", "nii", "dicom"),
    *("patient", "pat", "subject", "sub", "case"),
}


def normalised(text: str) -> str:
    """Return the text without its letter case, stray spaces and final full stop.

    ``1.0`` gives ``1``, since pandas saves whole numbers so in a column with gaps.
    """
    words = unicodedata.normalize("NFKC", text).casefold().split()
    return re.sub(r"^(-?\d+)\.0$", r"\1", " ".join(words)).rstrip(".")


def subject_key(subject: str) -> str:
    """Return what IDs that may be one person's have in common.

    That is the ID without a word for the visit, and without leading zeros, which Excel drops.
    """
    person = without_visit(subject)
    if not any(map(str.isdecimal, person)) and any(map(str.isdecimal, subject)):
        person = subject  # the number in Bonn_visit_1 may be all that tells people apart
    return re.sub(r"(?<![0-9])0+(?=[0-9])", "", normalised(person))


def words_of(text: str) -> tuple[str, ...]:
    """Split text into its runs of letters and digits, in lower case."""
    return tuple(re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", text).casefold()))


def tokens_of(text: str) -> tuple[str, ...]:
    """Split text into runs of letters and runs of digits, in lower case."""
    return tuple(re.findall(r"[^\W\d_]+|\d+", unicodedata.normalize("NFKC", text).casefold()))


def is_excel_error(text: str) -> bool:
    """Tell whether this is what a failed formula shows, such as ``#REF!``."""
    return bool(_EXCEL_ERROR.fullmatch(text))


def is_no_value(text: str) -> bool:
    """Tell whether a cell is blank or holds a placeholder, such as ``n/a`` or a dash."""
    return bool(_NO_VALUE.fullmatch(text)) or is_excel_error(text)


def commonest_spellings(texts: Iterable[str], preferred: Iterable[str] = ()) -> dict[str, str]:
    """Map each normalised text to its preferred or commonest spelling, whatever the order."""
    counts = Counter(" ".join(text.split()) for text in texts)
    ranked = [*preferred, *sorted(counts, key=lambda spelling: (-counts[spelling], spelling))]
    return {normalised(spelling): spelling for spelling in reversed(ranked)}


def is_generic(name: str, label: str = "") -> bool:
    """Tell whether a name holds nothing that could tell people of one class apart."""
    return _GENERIC_WORDS.union(words_of(label)).issuperset(words_of(name))


def is_visit(name: str) -> bool:
    """Tell whether a name is only a word for a visit, such as ``baseline``."""
    return bool(_VISIT.fullmatch(name))


def without_visit(name: str, label: str = "") -> str:
    """Return ``PD01`` for ``PD01_baseline``, ``PD01 follow-up`` and ``visit2/PD01``."""
    stem, count = _VISIT.subn("", name)
    if not count or is_generic(stem, label):
        return name
    return stem.strip("-_ ./")
