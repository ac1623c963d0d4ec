"""Cohorts that are told by their folders: one for each class, or BIDS."""

import re
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path

from data_tools.base.findings import Finding
from data_tools.cohort.listing import Row, some_of
from data_tools.scan.reading.files import find_scans, is_image, scan_name

_BIDS_SUBJECT = re.compile(r"(?:^|[/_])(sub-[a-z0-9]+)", re.IGNORECASE)


def subject_of(relative: Path) -> str:
    """A BIDS ``sub-`` label if the path has one, else its top folder, else the file's name."""
    if bids := _BIDS_SUBJECT.search(relative.as_posix()):
        return bids[1]
    return relative.parts[0] if len(relative.parts) > 1 else scan_name(relative)


def row_of(scan: Path, folder: Path) -> Row:
    relative = scan.relative_to(folder) if scan != folder else Path(scan.resolve().name)
    bids = _BIDS_SUBJECT.search(relative.as_posix())
    # Subfolders may stand for sites or years, so they do not make scans one person's.
    subject = bids[1] if bids else relative.with_name(scan_name(relative)).as_posix()
    return Row(str(scan), subject, relative.as_posix(), file=scan)


def rows_by_class(folder: Path, scans: list[Path]) -> tuple[list[Row], list[Finding]]:
    rows = []
    for scan in scans:
        row = row_of(scan, folder)
        label, *inside = Path(row.path).parts
        if inside:
            row.diagnosis, row.subject = label, subject_of(Path(*inside))
        else:
            row.refuse(
                "This scan is in no class folder.",
                "Move it into its class's folder, or give a sheet as the source.",
            )
        rows.append(row)
    return rows, _tell_numbered_classes_apart(folder, [row for row in rows if row.diagnosis])


def _tell_numbered_classes_apart(folder: Path, rows: list[Row]) -> list[Finding]:
    """PD/01 and MSA/01 are two people if each class counts afresh; a lone pair is a mistake."""
    classes = defaultdict(set)
    for row in rows:
        classes[row.subject].add(row.diagnosis)
    repeated = [subject for subject, labels in classes.items() if len(labels) > 1]
    sizes = Counter(label for labels in classes.values() for label in labels)
    if len(repeated) < 3 or 2 * len(repeated) <= min(sizes.values()):
        return []
    for row in rows:
        row.subject = f"{row.diagnosis}/{row.subject}"
    return [
        Finding(
            str(folder),
            f"The same names ({some_of(repeated, 3)}) recur from class to class, and were taken "
            "to be different people.",
            "If they are not, give a sheet with a subject column.",
            "advice",
        )
    ]


def bids_scans(root: Path, *, fdg_only: bool) -> list[Path]:
    """The subjects' PET images, but not other tracers'; for generic data without PET, any image."""
    images = [
        scan for subject in sorted(root.glob("sub-*")) for scan in find_scans(subject)
        if is_image(scan)
    ]  # fmt: skip
    pet = [scan for scan in images if scan_name(scan).endswith("_pet")]
    if not fdg_only:
        return pet or images
    return [scan for scan in pet if not re.search(r"_trc-(?![^_]*fdg)", scan.name.lower())]


def locate_in_bids(rows: list[Row], root: Path, scans: list[Path]) -> list[Row]:
    """One row for each session of each participant."""
    sessions: dict[str, dict[Path, list[Path]]] = defaultdict(lambda: defaultdict(list))
    for scan in scans:
        top, second, *_ = (*scan.relative_to(root).parts, "")
        session = Path(top, second) if second.startswith("ses-") else Path(top)
        sessions[top.casefold()][session].append(scan)
    located = []
    for row in rows:
        label = "sub-" + row.subject.casefold().removeprefix("sub-")
        if not sessions[label]:
            row.refuse(
                f"{row.subject} has no FDG scan (sub-*/[ses-*/]pet/*_pet.nii[.gz]).",
                "Add the scan, or remove the row.",
            )
            located.append(row)
        for found in sessions[label].values():
            located.append(replace(row, findings=list(row.findings)))
            if len(found) == 1:
                located[-1].path = found[0].relative_to(root).as_posix()
                located[-1].file = found[0]
            else:
                located[-1].refuse(
                    f"{len(found)} scans of one session fit {row.subject}: "
                    f"{some_of(scan.name for scan in found)}.",
                    "Give a sheet whose `path` column says which.",
                )
    return located
