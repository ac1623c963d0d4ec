"""Writing results so that nothing of the user's is lost and nothing partial looks whole."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from data_tools.base.findings import refusal

MARKER = ".dpnn"
_PARTIAL = ".partial-"


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a hidden neighbour of ``path`` to write, and rename it once the block succeeds."""
    partial = path.with_name(f"{_PARTIAL}{os.getpid()}-{path.name}")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def delete_partial_files(folder: Path) -> None:
    """Those that a killed run left. The caller holds the folder's lock."""
    for partial in folder.glob(f"{_PARTIAL}[0-9]*-*"):
        partial.unlink()


def write_text(path: Path, text: str) -> None:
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
    """
    if folder.exists() and not folder.is_dir():
        raise refusal(folder, "This is a file, and a folder is needed.", "Choose another --out.")
    marker = folder / MARKER
    if marker.exists():
        if (owner := marker.read_text(encoding="utf-8")) != command:
            raise refusal(
                folder, f"This folder holds the output of `dpnn {owner}`.", "Choose another --out."
            )
    elif taken := [name for name in names if (folder / name).exists()]:
        raise refusal(
            folder,
            f"`dpnn {command}` would overwrite what it did not write: {', '.join(taken)}.",
            "Choose another --out.",
        )
    folder.mkdir(parents=True, exist_ok=True)
    with exclusive(folder / f"{MARKER}.lock", wait_s):
        delete_partial_files(folder)
        write_text(marker, command)
        yield
