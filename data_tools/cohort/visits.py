"""Which scans are one person's, where only their names can tell."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable

from data_tools.cohort.spelling import is_generic, tokens_of, without_visit

_MOST_VISITS = 6
_DATE = r"(19|20)\d\d[-_.]?[01]\d[-_.]?[0-3]\d|[0-3]\d[-_.][0-3]\d[-_.](19|20)\d\d"
_SPAN = "(m|mo|months?|y|yrs?|years?|w|wk|weeks?)"
_LIKELY_VISIT = re.compile(
    rf"(?<![^\W_])({_DATE})(?!\d)"
    rf"|((?<=[\W_])|(?<=\d))(bl|fu\d?|pre|post|test|first|second|(v|t|scan|pet|run)[-_ ]?0?\d"
    rf"|{_SPAN}[-_ ]?\d\d?|(?<!\d)\d\d?{_SPAN}|(?<!\d)(19|20)\d\d$)(?![^\W_])",
    re.IGNORECASE,
)
_PLACE_OR_TIME = re.compile(
    rf"((site|cent(re|er)|hospital|scanner|batch|group|cohort)[\W_]?\d+|{_DATE}|^(19|20)\d\d)$",
    re.IGNORECASE,
)


def people_of(names: Iterable[str], label: str = "") -> dict[str, str]:
    """Map the names of one class's scans to their subjects.

    A word such as ``baseline`` is always dropped. An ending that may be a visit or a part of the
    ID, such as ``_2``, is dropped only if it leaves a few names the same, and other people beside.
    """
    people = {name: without_visit(name, label) for name in names}
    for stem_of in (_without_likely_visit, _up_to_last_id_number):
        stems = _shared_stems(set(people.values()), stem_of, label)
        people = {name: stems.get(person, person) for name, person in people.items()}
    # anna_2 is anna's second scan only if there is an anna.
    known = set(people.values())
    for name, person in people.items():
        first = re.sub(r"[-_ ]*\(?(?<!\d)[2-6]\)?$", "", person)
        if first in known and not is_generic(first, label):
            people[name] = first
    return people


def _shared_stems(names: set[str], stem_of: Callable[[str], str], label: str) -> dict[str, str]:
    """Map each name to its stem, if that is shared as one person's visits would share it."""
    groups = defaultdict(list)
    for name in sorted(names):
        groups[tokens_of(stem_of(name))].append(name)
    # C1_01 and C1_02 are no visits of C1 if there is also a C1_27.
    continued = {key[:length] for key in groups for length in range(len(key))}
    stems = {}
    for key, group in groups.items():
        stem = stem_of(group[0])
        is_few = 1 < len(group) <= min(_MOST_VISITS, len(groups) + 1)
        is_person = not is_generic(stem, label) and not _PLACE_OR_TIME.search(stem)
        if is_few and is_person and key not in continued:
            stems.update(dict.fromkeys(group, stem))
    return stems


def _without_likely_visit(name: str) -> str:
    stem = re.sub(r"([-_ ./])[-_ ./]+", r"\1", _LIKELY_VISIT.sub("", name)).strip("-_ ./")
    if stem.isdecimal() and not name.startswith(stem):
        return name  # 20240131_1 is the first patient of that day
    return stem


def _up_to_last_id_number(name: str) -> str:
    """Cut ``PD01_2``, ``PD01b`` and ``PD01_off`` after the last number that counts no visit."""
    numbers = list(re.finditer(r"\d+", name))
    while len(numbers) > 1 and re.fullmatch("0?[0-6]", numbers[-1][0]):
        numbers.pop()
    return name[: numbers[-1].end()] if numbers else name
