"""Unused columns that could also be the diagnosis or the subject, and say something else."""

import re
from collections import Counter, defaultdict

from data_tools.base.findings import Finding
from data_tools.base.shell import command_line
from data_tools.cohort.diagnoses import is_control, is_undiagnosed, looks_like, names_a_disease
from data_tools.cohort.headings import could_head, heading_key
from data_tools.cohort.listing import Column, some_of
from data_tools.cohort.spelling import is_no_value, normalised, subject_key
from data_tools.settings import DataSettings

_MOST_LABELS = 50
"""Only so many of a column's commonest values are read, since free text has one for each row."""
_DIAGNOSIS = "diagnos[ie]s|diagnose|diag|dx"
_EARLY = "initial|referral|referring|suspected|provisional|working|baseline|first|verdachts"
_FINAL = "final|confirmed|definite|definitive|consensus|(neuro)?patholog(y|ical)|autopsy|postmortem"
_QUALIFIER = (
    f"{_EARLY}|{_FINAL}|clinical|revised|updated|corrected|current|latest|last|new|old|true|"
    r"followup|fu|visit|years?|at|after|end|\d"
)
_DIAGNOSIS_HEADING = re.compile(f"({_QUALIFIER})*({_DIAGNOSIS})({_QUALIFIER})*")
_RELATED_HEADING = re.compile(
    f"{_DIAGNOSIS}|{_FINAL}|label|class|group|revised|followup|outcome|truth|standard|reference"
)


def check_rivals(
    where: str, chosen: dict[str, Column], unused: list[Column], settings: DataSettings
) -> list[Finding]:
    """Ask which column is meant, unless the user has said so."""
    findings = []
    for rival in unused:
        if "diagnosis" in chosen and settings.columns.diagnosis is None:
            findings += _check_diagnosis(where, chosen, rival, settings)
        if "subject" in chosen and settings.columns.subject is None:
            findings += _check_subject(where, chosen, rival)
    return findings


def lists_diseases(column: Column, settings: DataSettings) -> bool:
    """Tell whether a column names a disease, and mostly holds diseases or words for health."""
    counts = Counter(cell for cell in column.cells if not is_no_value(cell))
    common = counts.most_common(_MOST_LABELS)
    ill = sum(count for cell, count in common if names_a_disease(cell, settings))
    well = sum(count for cell, count in common if is_control(cell, settings))
    return ill > 0 and 2 * (ill + well) >= counts.total()


def _question(where: str, name: str, problem: str, first: Column, second: Column) -> Finding:
    choices = (
        command_line([f"data.columns.{name}={column.heading}"]) for column in (first, second)
    )
    options = " or ".join(f"`--set {choice}`" for choice in choices)
    return Finding(where, f"{problem} Which is the {name}?", f"Choose with {options}.")


def _check_diagnosis(
    where: str, chosen: dict[str, Column], rival: Column, settings: DataSettings
) -> list[Finding]:
    column, key = chosen["diagnosis"], heading_key(rival.heading)
    if not _RELATED_HEADING.search(key) and not could_head("diagnosis", rival.heading):
        return []
    if re.search(_FINAL, heading_key(column.heading)) and re.search(_EARLY, key):
        return []
    renamed = {normalised(old): normalised(new) for old, new in settings.class_map.items()}
    ours = [renamed.get(name, name) for name in map(normalised, column.cells)]
    theirs = [renamed.get(name, name) for name in map(normalised, rival.cells)]
    pairs = Counter(zip(ours, theirs, strict=True))
    if _DIAGNOSIS_HEADING.fullmatch(key):
        conflicts = _conflicts_of_diagnoses(pairs, settings, is_final="final" in key)
    else:
        conflicts = _conflicts_of_groups(pairs, settings)
    ids = chosen.get("subject") or chosen["path"]
    cases = [
        f"{ids.cells[at]} ({column.cells[at] or 'blank'} or {rival.cells[at]})"
        for at, pair in enumerate(zip(ours, theirs, strict=True))
        if pair in conflicts
    ]
    if not cases:
        return []
    problem = f"The columns {column.heading!r} and {rival.heading!r} disagree: {some_of(cases, 5)}."
    return [_question(where, "diagnosis", problem, column, rival)]


def _conflicts_of_diagnoses(
    pairs: Counter[tuple[str, str]], settings: DataSettings, *, is_final: bool
) -> set[tuple[str, str]]:
    """Return the pairs of labels that differ in more than their wording or a subtype."""
    labels = {ours for ours, _ in pairs if not is_undiagnosed(ours)}
    filled = [theirs for _, theirs in pairs.elements() if not is_no_value(theirs)]
    is_recoded = labels.isdisjoint(filled) and 2 * len(filled) > pairs.total()
    codes: dict[str, str] = {}
    conflicts = set()
    for (ours, theirs), _ in pairs.most_common():
        if ours == theirs or is_no_value(theirs):
            agree = True
        elif is_undiagnosed(theirs):
            agree = is_undiagnosed(ours) or not is_final
        elif theirs in labels or ours not in labels:
            agree = False
        elif any(looks_like(theirs, label, settings) for label in labels):
            agree = looks_like(theirs, ours, settings)
        else:
            # Another vocabulary agrees as long as it gives each label one code of its own.
            agree = is_recoded and ours not in codes and theirs not in codes.values()
            codes.setdefault(ours, theirs)
        if not agree:
            conflicts.add((ours, theirs))
    return conflicts


def _conflicts_of_groups(
    pairs: Counter[tuple[str, str]], settings: DataSettings
) -> set[tuple[str, str]]:
    """Return the pairs in which a column that may hold anything names another of the diagnoses."""
    labels = {ours for ours, _ in pairs if not is_undiagnosed(ours)}
    agreeing = sum(count for (ours, theirs), count in pairs.items() if ours == theirs)
    are_codes = all(len(label) == 1 or label.isdecimal() for label in labels)
    if are_codes and agreeing < 0.8 * pairs.total():
        return set()  # groups 1 and 2 need have nothing to do with diagnoses 1 and 2
    return {
        (ours, theirs)
        for ours, theirs in pairs
        if ours in labels and theirs in labels and not looks_like(ours, theirs, settings)
    }


def _check_subject(where: str, chosen: dict[str, Column], rival: Column) -> list[Finding]:
    """Ask if another column of IDs makes one person of several subjects."""
    if not could_head("subject", rival.heading):
        return []
    column = chosen["subject"]
    rows_of = defaultdict(list)
    for at, cell in enumerate(rival.cells):
        if not is_undiagnosed(cell):
            rows_of[cell].append(at)
    shared = {
        cell: rows
        for cell, rows in rows_of.items()
        if len({subject_key(column.cells[at]) for at in rows}) > 1
    }
    # Numbers that each site or class counts afresh are no IDs, and nor are a few codes.
    traits = [chosen[name] for name in ("diagnosis", "site") if name in chosen]
    counts_afresh = any(
        len({normalised(trait.cells[at]) for at in rows}) > 1
        for rows in shared.values()
        for trait in traits
    )
    if not shared or counts_afresh or len(rows_of) <= max(3, len(rival.cells) // 4):
        return []
    cases = [" and ".join(column.cells[at] for at in rows[:2]) for rows in shared.values()]
    problem = (
        f"Subjects that differ in {column.heading!r} are one person in {rival.heading!r}: "
        f"{some_of(cases, 5)}."
    )
    return [_question(where, "subject", problem, column, rival)]
