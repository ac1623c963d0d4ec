"""One spelling for each subject, class, site and fold, and rows that agree with each other."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path

from data_tools.base.findings import Finding
from data_tools.cohort.listing import Row, some_of
from data_tools.cohort.spelling import is_excel_error, is_no_value, normalised, subject_key
from data_tools.settings import DataSettings

__all__ = ["normalised", "subject_key"]

_MANGLED_BY_EXCEL = re.compile(r"\d[.,]\d+E\+\d+|\d{4}-\d\d-\d\d 00:00:00")


def lookalike_ids(rows: list[Row], where: str) -> list[Finding]:
    ids = defaultdict(set)
    for row in rows:
        ids[subject_key(row.subject)].add(row.subject)
    pairs = [" and ".join(sorted(alike)) for alike in ids.values() if len(alike) > 1]
    problem = f"Some IDs differ only in leading zeros: {some_of(pairs)}."
    remedy = "They count as different subjects, but neither is trained on when the other is tested."
    return [Finding(where, problem, remedy, "advice")] if pairs else []


def _unify(rows: list[Row], column: str, preferred: Iterable[str] = ()) -> None:
    """Give every row the commonest spelling, so that the order of the rows does not matter."""
    counts = Counter(" ".join(getattr(row, column).split()) for row in rows)
    ranked = [*preferred, *sorted(counts, key=lambda spelling: (-counts[spelling], spelling))]
    spellings = {normalised(spelling): spelling for spelling in reversed(ranked)}
    for row in rows:
        setattr(row, column, spellings[normalised(getattr(row, column))])


def tidy(rows: list[Row], settings: DataSettings) -> None:
    renamed = {normalised(old): new for old, new in settings.class_map.items()}
    for row in rows:
        row.diagnosis = renamed.get(normalised(row.diagnosis), row.diagnosis)
        if is_excel_error(row.diagnosis):
            row.diagnosis = ""
        for column in ("site", "fold"):
            if is_no_value(getattr(row, column)):
                setattr(row, column, "")
        row.fold = normalised(row.fold) if row.fold.endswith(".0") else row.fold
    labelled = [row for row in rows if row.diagnosis]
    _unify(labelled, "diagnosis", [*settings.classes, *settings.class_map.values()])
    for column in ("subject", "site", "fold"):
        _unify(rows, column)


def check_labels(rows: list[Row]) -> None:
    has_folds = any(row.fold for row in rows)
    by_subject = defaultdict(list)
    for row in rows:
        if row.subject:
            by_subject[row.subject].append(row)
        else:
            row.refuse("The subject's ID is blank.", "Fill it in, or remove the row.")
        if _MANGLED_BY_EXCEL.fullmatch(row.subject):
            row.refuse(
                f"The ID {row.subject} looks like one that Excel has rounded or made a date of.",
                "Format the column as text and enter the IDs again.",
            )
        if not row.diagnosis and not row.findings:
            row.refuse(
                f"The diagnosis of {row.subject} is blank.",
                "Fill it in, or move the scan to the unlabelled ones.",
            )
        if has_folds and not row.fold and row.role != "undiagnosed" and not row.findings:
            row.refuse(f"The fold of {row.subject} is blank.", "Give every row a fold, or none.")
    for subject, own in by_subject.items():
        if all(row.role == "undiagnosed" for row in own):
            continue
        for column, plural in (("diagnosis", "diagnoses"), ("fold", "folds")):
            if len(values := sorted({getattr(row, column) for row in own} - {""})) > 1:
                for row in own:
                    row.refuse(
                        f"{subject} is listed with several {plural}: {some_of(values)}.",
                        f"Give a subject one {column}, and different people different IDs.",
                    )


def check_repeats(rows: list[Row]) -> None:
    """A scan listed under two subjects is refused for both: there is no telling whose it is."""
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
    labels = {normalised(row.diagnosis) for row in rows}
    return [
        Finding("data.class_map", f"No row has the label {old!r}.", "Check its spelling.", "advice")
        for old in class_map
        if normalised(old) not in labels
    ]
