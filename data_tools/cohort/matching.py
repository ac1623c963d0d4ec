"""Finding each row's scan, by its path or by its ID. Never by a part of a word or by row order."""

import os
from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from pathlib import Path, PureWindowsPath

from data_tools.cohort.cells import clean
from data_tools.cohort.listing import Row, some_of
from data_tools.cohort.spelling import words_of
from data_tools.scan.reading.files import find_scans, image_files, is_hidden, is_image, scan_name

Words = tuple[str, ...]


class IdFinder:
    """Finds IDs that stand in a path as whole words: P01 in ``P01_pet.nii``, not in ``P012``."""

    def __init__(self, subjects: Iterable[str]) -> None:
        self._subjects: dict[Words, set[str]] = defaultdict(set)
        for subject in subjects:
            self._subjects[words_of(subject)].add(subject)
        self._lengths = sorted(set(map(len, self._subjects)) - {0}, reverse=True)

    def in_path(self, path: Path) -> set[str]:
        """Return the IDs in the names of a scan and of its folders."""
        names = [*path.parts[:-1], scan_name(path)]
        return {subject for name in names for subject in self._in_name(words_of(clean(name)))}

    def _in_name(self, words: Words) -> Iterable[str]:
        covered: set[int] = set()
        for length in self._lengths:  # longest first, so that PD-1-2 is not taken for PD-1
            for start in range(len(words) - length + 1):
                run, span = words[start : start + length], set(range(start, start + length))
                if run in self._subjects and not span <= covered:
                    if not _is_counter(run, words[:start]):
                        yield from self._subjects[run]
                    covered |= span


def _is_counter(run: Words, before: Words) -> bool:
    """Tell whether this is the 2 of ``ses-2`` or ``017_2``, which is not patient 2."""
    if len(run) > 1 or not run[0].isdigit() or not before:
        return False
    after_a_number = len(run[0]) < 3 and any(map(str.isdigit, "".join(before)))
    return after_a_number or before[-1] in ("ses", "session", "run", "visit", "series")


def locate_by_id(rows: list[Row], folder: Path, scans: list[Path]) -> None:
    """Give each row the one of ``scans``, which lie in ``folder``, that bears its ID."""
    finder = IdFinder(row.subject for row in rows)
    fitting = defaultdict(list)
    owners = {scan: finder.in_path(scan.relative_to(folder)) for scan in scans}
    for scan, subjects in owners.items():
        for subject in subjects:
            fitting[subject].append(scan)
    for row in filter(lambda row: row.subject, rows):
        found = fitting[row.subject]
        if len(found) > 1 and all(scan.is_dir() for scan in found):
            found = _study_folder(found, folder, finder) or found
        names = [scan.relative_to(folder).as_posix() for scan in found]
        if not found:
            row.refuse(
                f"No scan in {folder} has the ID {row.subject} as a whole word of its name.",
                "Check the ID and its leading zeros, name the folder with `--set data.scans=DIR`, "
                "or add a `path` column.",
            )
        elif len(found) > 1:
            row.refuse(
                f"{len(found)} scans fit the ID {row.subject}: {some_of(names)}.",
                "Add a `path` column that says which, with a row for each that you want.",
            )
        elif len({subject.casefold() for subject in owners.get(found[0], ())}) > 1:
            row.refuse(
                f"{names[0]} fits several IDs: {some_of(sorted(owners[found[0]]))}.",
                "Rename the file, or add a `path` column.",
            )
        else:
            row.path, row.file = names[0], found[0]


def _study_folder(series: list[Path], folder: Path, finder: IdFinder) -> list[Path]:
    """Return the patient's own folder if it holds all these series; its PET is chosen later."""
    shared = Path(os.path.commonpath(series))
    return [shared] if len(finder.in_path(shared.relative_to(folder))) == 1 else []


def locate_by_path(rows: list[Row], folder: Path) -> None:
    """Resolve paths as Windows would: either slash, any letter case, the extension optional."""

    @cache
    def entries(parent: Path) -> dict[str, set[Path]]:
        named = defaultdict(set)
        for entry in parent.iterdir() if os.path.isdir(parent) else ():  # noqa: PTH112
            if not is_hidden(entry.name):
                named[clean(entry.name).casefold()].add(entry)
                named[clean(scan_name(entry)).casefold()].add(image_files(entry)[0])
        return named

    def lookup(path: Path) -> set[Path]:
        if os.path.exists(path):  # noqa: PTH110 - unlike Path.exists, never raises for a long name
            return {path}
        parents = lookup(path.parent) if path.parent != path else set()
        return {entry for p in parents for entry in entries(p).get(path.name.casefold(), ())}

    for row in rows:
        if not row.path:
            row.refuse(f"{row.subject or 'It'} has no path.", "Fill it in, or remove the row.")
            continue
        written = folder / os.path.expanduser(row.path.replace("\\", "/"))  # noqa: PTH111
        found = sorted(lookup(written)) if len(written.parts) < 100 else []
        if len(found) == 1 and found[0].is_dir():
            found = [scan for scan in find_scans(found[0]) if is_image(scan)] or found
        if len(found) == 1:
            row.file = image_files(found[0])[0]
        elif found:
            row.refuse(
                f"{len(found)} files fit {row.path}: {some_of(file.name for file in found)}.",
                "Write the whole name of the one that you want.",
            )
        else:
            row.refuse(
                f"The scan {row.path} does not exist (looked for {written}).",
                "Write paths relative to the sheet, without the drive."
                if PureWindowsPath(row.path).drive
                else "Correct the path, which is relative to the sheet or to data.scans.",
            )
