"""One spelling for each subject, class, site and fold, and rows that agree with each other."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path

from data_tools.base.findings import Finding
from data_tools.cohort.listing import Row, some_of
from data_tools.cohort.spelling import (
    commonest_spellings,
    is_excel_error,
    is_no_value,
    normalised,
    subject_key,
    without_visit,
)
from data_tools.settings import DataSettings

_MANGLED_BY_EXCEL = re.compile(
    r"\d([.,]\d+)?[Ee]\+\d+|\d{4}-\d\d-\d\d 00:00:00"
    r"|\d\d?-(Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)"
)
_DIGITS_THAT_EXCEL_KEEPS = 15


def lookalike_ids(rows: list[Row], where: str) -> list[Finding]:
    """Name the IDs that may be one person's."""
    ids = defaultdict(set)
    for row in rows:
        ids[subject_key(row.subject)].add(row.subject)
    pairs_by_cause = defaultdict(list)
    for alike in ids.values():
        if len(alike) > 1:
            has_visit = any(without_visit(subject) != subject for subject in alike)
            cause = "a word for the visit" if has_visit else "leading zeros"
            pairs_by_cause[cause].append(" and ".join(sorted(alike)))
    remedy = "They count as different subjects, but neither is trained on when the other is tested."
    return [
        Finding(where, f"Some IDs differ only in {cause}: {some_of(pairs)}.", remedy, "advice")
        for cause, pairs in pairs_by_cause.items()
    ]


def repeated_subjects(rows: list[Row], where: str) -> list[Finding]:
    """Name the subjects that have several scans."""
    counts = Counter(row.subject for row in rows if not row.findings)
    repeated = [subject for subject, count in counts.items() if count > 1]
    if not repeated:
        return []
    problem = f"These subjects have several scans: {some_of(repeated)}."
    return [Finding(where, problem, "All are used, and a subject's scans share a fold.", "advice")]


def _unify(rows: list[Row], column: str, preferred: Iterable[str] = ()) -> None:
    """Give all the rows that have one name in this column one spelling of it."""
    filled = [row for row in rows if getattr(row, column)]
    spellings = commonest_spellings((getattr(row, column) for row in filled), preferred)
    for row in filled:
        setattr(row, column, spellings[normalised(getattr(row, column))])


def tidy(rows: list[Row], settings: DataSettings) -> None:
    """Apply ``data.class_map``, blank the placeholders, and give each name one spelling."""
    renamed = {normalised(old): new for old, new in settings.class_map.items()}
    for row in rows:
        row.diagnosis = renamed.get(normalised(row.diagnosis), row.diagnosis)
        if is_no_value(row.site):
            row.site = ""
        if is_no_value(row.fold):
            row.fold = ""
        elif row.fold.endswith(".0"):
            row.fold = normalised(row.fold)
    _unify(rows, "diagnosis", [*settings.classes, *settings.class_map.values()])
    for column in ("subject", "site", "fold"):
        _unify(rows, column)


def check_ids(rows: list[Row]) -> None:
    """Refuse the IDs that are blank, or that Excel has changed."""
    long_ids = {row.subject for row in rows if re.fullmatch(r"[1-9]\d{15,}", row.subject)}
    # One long ID in ten ends in a zero by chance, but not all of them.
    are_rounded = len(long_ids) > 1 and not any(
        subject[_DIGITS_THAT_EXCEL_KEEPS:].strip("0") for subject in long_ids
    )
    for row in rows:
        if not row.subject:
            row.refuse("The subject's ID is blank.", "Fill it in, or remove the row.")
        elif is_excel_error(row.subject):
            row.refuse(f"The ID is a failed formula: {row.subject}.", "Mend it, or type the ID in.")
        elif _MANGLED_BY_EXCEL.fullmatch(row.subject) or (are_rounded and row.subject in long_ids):
            row.refuse(
                f"The ID {row.subject} looks like one that Excel has rounded or made a date of.",
                "Format the column as text and enter the IDs again.",
            )


def check_filled(rows: list[Row]) -> None:
    """Refuse the rows that lack a diagnosis, or a fold where others have one."""
    has_folds = any(row.fold for row in rows)
    for row in rows:
        if row.findings:
            continue
        if not row.diagnosis:
            row.refuse(
                f"The diagnosis of {row.subject} is blank.",
                "Fill it in, write `unknown`, or move the scan to the unlabelled ones.",
            )
        elif is_excel_error(row.diagnosis):
            row.refuse(
                f"The diagnosis of {row.subject} is a failed formula: {row.diagnosis}.",
                "Mend it, or write `unknown`.",
            )
        elif has_folds and not row.fold and row.role != "undiagnosed":
            row.refuse(f"The fold of {row.subject} is blank.", "Give every row a fold, or none.")


def check_agreement(rows: list[Row]) -> None:
    """Refuse the subjects whose rows give several diagnoses or folds."""
    by_subject = defaultdict(list)
    for row in rows:
        by_subject[row.subject].append(row)
    for subject, own in by_subject.items():
        if not subject or all(row.role == "undiagnosed" for row in own):
            continue
        for column, plural in (("diagnosis", "diagnoses"), ("fold", "folds")):
            if len(values := sorted({getattr(row, column) for row in own} - {""})) > 1:
                for row in own:
                    row.refuse(
                        f"{subject} is listed with several {plural}: {some_of(values)}.",
                        f"Give a subject one {column}, and different people different IDs.",
                    )


def check_repeats(rows: list[Row]) -> None:
    """Refuse a scan's second row, and its first too if they disagree on whose it is."""
    by_file: dict[Path, list[Row]] = defaultdict(list)
    for row in rows:
        if row.file:
            by_file[row.file.resolve()].append(row)
    for first, *others in by_file.values():
        for row in others:
            row.refuse(
                f"{row.path} is listed twice: also at {first.where} ({first.subject}).",
                "Remove the duplicate row, or correct its path.",
            )
        if stranger := next((row for row in others if row.subject != first.subject), None):
            first.refuse(
                f"{first.path} is listed under both {first.subject} and {stranger.subject}.",
                "Correct the path of one of them.",
            )


def unused_mappings(rows: list[Row], class_map: dict[str, str]) -> list[Finding]:
    """Name the labels of ``data.class_map`` that no row has."""
    labels = {normalised(row.diagnosis) for row in rows}
    return [
        Finding("data.class_map", f"No row has the label {old!r}.", "Check its spelling.", "advice")
        for old in class_map
        if normalised(old) not in labels
    ]
