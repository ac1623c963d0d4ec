"""Writing results so that nothing of the user's is lost and nothing partial looks whole.

A document that we wrote and someone then changed is never replaced: the command is refused. One
that the folder's ledger does not know, as in a folder of release 0.1.0, is copied to
`REPLACED_FOLDER` first.
"""

import os
import shutil
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from data_tools.base import ledger
from data_tools.base.findings import Finding, refusal, stop_on_errors
from data_tools.base.ledger import LEDGER_FILE, Entry, Ledger, file_sha256, is_document

MARKER = ".dpnn"
REPLACED_FOLDER = "replaced"
_PARTIAL = ".partial-"


@contextmanager
def atomic(path: Path, *, guarded: bool = False) -> Iterator[Path]:
    """Yield a hidden neighbour of ``path`` to write, and rename it once the block succeeds.

    Documents in a command's folder, or one level below, are entered in its ledger, and are not
    replaced once they have been changed. ``guarded`` asks the same for a file anywhere.
    """
    folder = path.parent if guarded else _folder_that_guards(path)
    partial = path.with_name(f"{_PARTIAL}{os.getpid()}-{path.name}")
    try:
        yield partial
        if folder:
            name = path.relative_to(folder).as_posix()
            if path.is_file():
                known = Ledger(folder)
                _stop_if_changed(known, [name])
                if name not in known.versions and file_sha256(path) != file_sha256(partial):
                    _keep_copy(path)
            ledger.append(folder, Entry.of(name, partial, in_place=False))
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def stop_if_changed(path: Path) -> None:
    """Refuse before the work begins if `atomic` would not replace this ``guarded`` file."""
    _stop_if_changed(Ledger(path.parent), [path.name])


def delete_partial_files(folder: Path) -> None:
    """Delete the unfinished files that a killed run left. The caller holds the folder's lock."""
    for partial in folder.glob(f"{_PARTIAL}[0-9]*-*"):
        partial.unlink()


def write_text(path: Path, text: str) -> None:
    """Write a UTF-8 file that appears whole or not at all."""
    with atomic(path) as partial:
        partial.write_text(text, encoding="utf-8")


@contextmanager
def exclusive(lock: Path, wait_s: float = 0) -> Iterator[None]:
    """Hold a lock file that the system frees if the process dies; refuse if another keeps it."""
    try:
        held = FileLock(lock).acquire(timeout=wait_s)
    except Timeout:
        raise refusal(
            lock.parent,
            "Another dpnn process is writing to this folder.",
            "Wait for it to end, or choose another --out.",
        ) from None
    with held:
        yield


@contextmanager
def locked_folder(
    folder: Path, command: str, names: Iterable[str], wait_s: float = 0
) -> Iterator[None]:
    """Make ``folder`` the output of ``command``, which will write ``names`` in it, and lock it.

    The folder may hold the user's own files, unless one of them has a name that would be written.
    It is refused if a document among ``names``, or directly in one, has been changed.
    """
    names = tuple(names)
    _stop_if_taken(folder, command, names)
    folder.mkdir(parents=True, exist_ok=True)
    with exclusive(folder / f"{MARKER}.lock", wait_s):
        delete_partial_files(folder)
        write_text(folder / MARKER, command)
        with _guarding(folder, names):
            yield


def _stop_if_taken(folder: Path, command: str, names: Iterable[str]) -> None:
    if folder.exists() and not folder.is_dir():
        raise refusal(folder, "This is a file, and a folder is needed.", "Choose another --out.")
    if (folder / MARKER).exists():
        if (owner := (folder / MARKER).read_text(encoding="utf-8")) != command:
            raise refusal(
                folder, f"This folder holds the output of `dpnn {owner}`.", "Choose another --out."
            )
    elif taken := [name for name in names if (folder / name).exists()]:
        raise refusal(
            folder,
            f"`dpnn {command}` would overwrite what it did not write: {', '.join(taken)}.",
            "Choose another --out.",
        )


@contextmanager
def _guarding(folder: Path, names: Collection[str]) -> Iterator[None]:
    """Guard the documents that the block deletes, or writes without `atomic`."""
    known, documents = Ledger(folder), _documents(folder, names)
    _stop_if_changed(known, documents)
    stamps = {name: ledger.stamp_of(folder / name) for name in documents}
    entries = {name: entry for name in documents if (entry := known.current(name))}
    unknown = [name for name in documents if name in names and name not in known.versions]
    copies = {folder / name: _keep_copy(folder / name) for name in unknown}
    in_place = {name: entry for name, entry in entries.items() if entry.in_place}
    settled = []
    for name, versions in known.versions.items():
        if name not in in_place and (folder / name).exists():
            settled += [entries[name]] if name in entries else versions
    write_text(folder / LEDGER_FILE, ledger.text_of(settled))
    try:
        yield
    finally:
        with suppress(OSError):  # A full disk leaves these documents unknown, which is safe.
            _enter_written(folder, names, stamps, in_place)
            _drop_needless(copies)


def _enter_written(
    folder: Path, names: Iterable[str], stamps: dict[str, str], in_place: dict[str, Entry]
) -> None:
    """Enter what has been written in place since ``stamps`` were taken, or was before."""
    known = Ledger(folder)
    for name in _documents(folder, names):
        if stamps.get(name) == ledger.stamp_of(folder / name):
            if name in in_place:
                ledger.append(folder, in_place[name])
        elif name not in known.versions:
            ledger.append(folder, Entry.of(name, folder / name, in_place=True))


def _documents(folder: Path, names: Iterable[str]) -> list[str]:
    """List the documents that have these names, or lie directly in folders that have."""
    files = []
    for path in (folder / name for name in names):
        files += sorted(path.iterdir()) if path.is_dir() else [path]
    return [f.relative_to(folder).as_posix() for f in files if is_document(f) and f.is_file()]


def _folder_that_guards(path: Path) -> Path | None:
    if not is_document(path):
        return None
    return next((folder for folder in path.parents[:2] if (folder / MARKER).exists()), None)


def _stop_if_changed(known: Ledger, names: Iterable[str]) -> None:
    stop_on_errors(
        Finding(
            str(known.folder / name),
            "This file was changed after dpnn wrote it, and writing here again could lose that.",
            "Rename, move or delete it, or choose another --out.",
        )
        for name in names
        if known.was_changed(name)
    )


def _keep_copy(path: Path) -> Path:
    """Copy a file to a name that only the same contents would get."""
    copy = path.parent / REPLACED_FOLDER / f"{file_sha256(path)[:8]}-{path.name}"
    copy.parent.mkdir(exist_ok=True)
    if not copy.exists():
        partial = path.with_name(f"{_PARTIAL}{os.getpid()}-{copy.name}")
        shutil.copyfile(path, partial).replace(copy)
    return copy


def _drop_needless(copies: dict[Path, Path]) -> None:
    """Delete the copies whose originals are as they were."""
    for original, copy in copies.items():
        if original.is_file() and file_sha256(original) == file_sha256(copy):
            copy.unlink()
        if not any(copy.parent.iterdir()):
            copy.parent.rmdir()
