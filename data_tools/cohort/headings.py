"""Recognising a sheet's columns by their headings."""

import re
from dataclasses import dataclass

from data_tools.cohort.cells import Line
from data_tools.cohort.spelling import words_of

COVARIATES = ("age", "sex", "duration", "scan_date")

_SCAN = "((fdg)?(pet(ct|mr)?(scan)?|scan)|fdg|imaging|exam|examination|study|acquisition|acq|visit)"
_AT_SCAN = f"((at|bei|beim)?(the)?(timeof)?({_SCAN}|baseline))?"
_UNIT = "(in)?(y|yrs?|years?|a|j|jahren?|m|mos?|mths?|months?|monaten?|weeks?|d|days?|岁|年|月)?"
_ILLNESS = "((motor)?(disease|dis|symptoms?|illness|parkinsonism))"
_SEX_CODES = r"(\d?(m|f|w|male|female)\d?){0,2}"
_DATE_FORMAT = "[dmytj]{0,10}"

# Each column's headings in order of trust: its own name, its plain synonyms, and vaguer words.
_HEADINGS = {
    "subject": (
        "subject",
        "subjectid|subjid|subj|participant|participantid|patient|patientid|patid|ptid|pid|"
        "patientno|patientnumber|subjectno|subjectnumber|patientcode|subjectcode",
        "id|case|caseid|studyid|mrn|pseudonym|code",
    ),
    "path": (
        "path",
        "file|filename|filepath|scanpath|scanfile|imagepath|imagefile|petpath|petfile|nifti",
        "scan|image|pet|folder",
    ),
    "diagnosis": (
        "diagnosis",
        "dx|diag|diagnose|diagnoses|finaldiagnosis|clinicaldiagnosis",
        "label|class|group|researchgroup|condition|disease|category",
    ),
    "site": ("site", "siteid|centre|center|hospital|institution", "scanner"),
    "fold": ("fold", "cvfold"),
    "age": (
        f"(age|alter)(at|bei|beim)?(fdg)?(pet|scan){_UNIT}",
        f"(patients?|subject|pt|scan|pet)?(age|âge|alter|年龄){_UNIT}{_AT_SCAN}{_UNIT}",
    ),
    "sex": (
        f"(patients?|subject|biological)?(sex|sexe|geschlecht|性别)(atbirth)?{_SEX_CODES}",
        f"(patients?|subject|pt)?gender{_SEX_CODES}|mf",
    ),
    "duration": (
        f"({_ILLNESS}(duration|dur)|durationof{_ILLNESS}|(krankheits|erkrankungs|symptom)dauer|病程"
        f"|(time|years|months|duration)(since|from){_ILLNESS}?onset|(years|months)of{_ILLNESS})"
        f"{_UNIT}{_AT_SCAN}{_UNIT}",
        f"duration{_UNIT}{_AT_SCAN}{_UNIT}",
    ),
    "scan_date": (
        f"({_SCAN}dat(e|um)|dat(e|um)(of)?{_SCAN}|untersuchungsdatum|检查日期){_DATE_FORMAT}",
        f"dat(e|um){_DATE_FORMAT}",
    ),
}
_PATTERNS = {column: tuple(map(re.compile, tiers)) for column, tiers in _HEADINGS.items()}


@dataclass(frozen=True)
class Header:
    """A row that was read as the headings of a table."""

    line: Line
    candidates: dict[str, list[int]]
    """For each column that was found, the positions whose headings fit it equally well."""

    @property
    def width(self) -> int:
        """The number of cells that hold a heading."""
        return sum(map(bool, self.line.cells))

    def positions_of(self, heading: str) -> list[int]:
        """Return the positions that have this heading, however it is spaced and capitalised."""
        wanted = heading_key(heading)
        return [at for at, cell in enumerate(self.line.cells) if heading_key(cell) == wanted]


def heading_key(heading: str) -> str:
    """Return a heading's letters and digits alone, in lower case."""
    return "".join(words_of(heading))


def could_head(column: str, heading: str) -> bool:
    """Tell whether a heading is among those that are recognised for a column."""
    return any(pattern.fullmatch(heading_key(heading)) for pattern in _PATTERNS[column])


def as_header(line: Line, named: dict[str, str]) -> Header:
    """Read a row as a header. ``named`` gives the headings that the user has chosen."""
    keys = {at: heading_key(cell) for at, cell in enumerate(line.cells) if cell}
    taken = set(map(heading_key, named.values()))
    free = {at: key for at, key in keys.items() if key not in taken}
    candidates = {}
    for column, patterns in _PATTERNS.items():
        if column in named:
            tiers = [[at for at, key in keys.items() if key == heading_key(named[column])]]
        else:
            tiers = [[at for at in free if pattern.fullmatch(free[at])] for pattern in patterns]
        if positions := next(filter(None, tiers), None):
            candidates[column] = positions
    return Header(line, candidates)
