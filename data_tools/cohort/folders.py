"""Cohorts that are told by their folders: one for each class, or BIDS."""

import re
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path

from data_tools.base.findings import Finding, refusal
from data_tools.cohort.diagnoses import is_control, names_a_disease
from data_tools.cohort.listing import Listing, Row, some_of
from data_tools.cohort.spelling import is_generic, is_visit, normalised
from data_tools.cohort.visits import people_of
from data_tools.scan.reading.files import find_scans, is_image, scan_name
from data_tools.settings import DataSettings

_BIDS_SUBJECT = re.compile(r"(?:^|[/_])(sub-[a-z0-9]+)", re.IGNORECASE)


def name_subjects(rows: list[Row], names: list[str]) -> None:
    """Give each row the BIDS ``sub-`` label in its name, or else the person that it names."""
    named_by_label = defaultdict(list)
    for row, name in zip(rows, names, strict=True):
        if bids := _BIDS_SUBJECT.search(name):
            row.subject = bids[1]
        else:
            named_by_label[normalised(row.diagnosis)].append((row, name))
    for label, named in named_by_label.items():
        people = people_of((name for _, name in named), label)
        for row, name in named:
            row.subject = people[name]


def name_in(path: str) -> str:
    """Return a file's name, or its folder's if the file is only called ``pet`` or ``baseline``."""
    names = _names_in(Path(path.replace("\\", "/")))
    return next((name for name in reversed(names) if _tells_who(name)), "/".join(names))


def _names_in(path: Path) -> list[str]:
    return [*path.parts[:-1], scan_name(path)]


def _tells_who(name: str) -> bool:
    return not is_generic(name) and not is_visit(name)


def row_of(scan: Path, folder: Path) -> Row:
    """List a scan whose subject is its BIDS ``sub-`` label, or else its whole path."""
    relative = scan.relative_to(folder) if scan != folder else Path(scan.resolve().name)
    bids = _BIDS_SUBJECT.search(relative.as_posix())
    # Subfolders may stand for sites or years, so they do not make scans one person's.
    subject = bids[1] if bids else "/".join(_names_in(relative))
    return Row(str(scan), subject, relative.as_posix(), file=scan)


def list_class_folders(folder: Path, scans: list[Path]) -> Listing:
    """List scans whose top folder is their diagnosis."""
    rows = [row_of(scan, folder) for scan in scans]
    if rows and not any("/" in row.path for row in rows):
        raise refusal(
            folder,
            "Nothing gives these scans' diagnoses.",
            "Give a sheet as the source, or sort them into a folder per diagnosis, such as PD/.",
        )
    for row in rows:
        if "/" not in row.path:
            row.refuse(
                "This scan is in no class folder.",
                "Move it into its class's folder, or give a sheet as the source.",
            )
    return Listing(rows, _label_by_folder(folder, [row for row in rows if not row.findings]))


def list_any_folder(folder: Path, scans: list[Path], settings: DataSettings) -> Listing:
    """List scans that have a diagnosis only where their top folder is named after one."""
    rows = [row_of(scan, folder) for scan in scans]
    known = set(map(normalised, [*settings.classes, *settings.others, *settings.class_map]))
    tops = {row.path.partition("/")[0] for row in rows if "/" in row.path}
    labels = {top for top in tops if normalised(top) in known or is_control(top, settings)}
    if labels:  # AD is a diagnosis beside PD and MSA, and someone's initials elsewhere
        labels.update(top for top in tops if names_a_disease(top, settings))
    labelled = [row for row in rows if row.path.partition("/")[0] in labels]
    plain = [row for row in rows if row.path.partition("/")[0] not in labels]
    name_subjects(plain, [row.subject for row in plain])
    return Listing(rows, _label_by_folder(folder, labelled))


def _label_by_folder(folder: Path, rows: list[Row]) -> list[Finding]:
    names = []
    for row in rows:
        row.diagnosis, *inside = _names_in(Path(row.path))
        telling = [name for name in inside if _BIDS_SUBJECT.search(name)]
        telling += [name for name in inside if not is_visit(name)]
        names.append(telling[0] if telling else inside[-1])
    name_subjects(rows, names)
    return _tell_numbered_classes_apart(folder, rows)


def _tell_numbered_classes_apart(folder: Path, rows: list[Row]) -> list[Finding]:
    """Make two people of PD/01 and MSA/01 if each class counts afresh; a lone pair is a slip."""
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
    """Find the PET images, but not other tracers'; for generic data without PET, any image."""
    images = [
        scan for subject in sorted(root.glob("sub-*")) for scan in find_scans(subject)
        if is_image(scan)
    ]  # fmt: skip
    pet = [scan for scan in images if scan_name(scan).endswith("_pet")]
    if not fdg_only:
        return pet or images
    return [scan for scan in pet if not re.search(r"_trc-(?![^_]*fdg)", scan.name.lower())]


def locate_in_bids(rows: list[Row], root: Path, scans: list[Path]) -> list[Row]:
    """Return one row for each session of each participant."""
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
