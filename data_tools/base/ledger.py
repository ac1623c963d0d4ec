"""A folder's record of the documents that we wrote, which tells them from ones a user changed.

It is a file of JSON lines. A line is added before its document appears, so a kill at any moment
leaves no document of ours looking changed. Paths are relative, so the folder can be moved.
"""

import hashlib
import json
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Self

LEDGER_FILE = ".dpnn.written"

_ALWAYS_HASHED_BYTES = 100_000
"""Small files are not judged by their times, which some disks round to seconds."""
_DOCUMENT_SUFFIXES = {
    *(".csv", ".tsv", ".xlsx", ".txt", ".md", ".tex", ".docx", ".html", ".yaml", ".json"),
    *(".png", ".svg", ".pdf", ".nii", ".gz"),
}


def is_document(path: Path) -> bool:
    """Tell whether people open such a file. Records and weights are only ever damaged."""
    return path.suffix.lower() in _DOCUMENT_SUFFIXES and not path.name.startswith(".")


def file_sha256(path: Path) -> str:
    """Return the SHA-256 of a file's bytes, in hexadecimal."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def stamp_of(path: Path) -> str:
    """Return the size and time of a file. While they stay the same it is not hashed again."""
    status = path.stat()
    return f"{status.st_size} {status.st_mtime_ns}"


class Entry(NamedTuple):
    """One version of one document."""

    name: str
    """Relative to the folder."""
    stamp: str
    sha256: str
    in_place: bool
    """It was written under its own name, so a kill during the next run could leave half of it."""

    @classmethod
    def of(cls, name: str, file: Path, *, in_place: bool) -> Self:
        """Describe ``file`` as it now is."""
        return cls(name, stamp_of(file), file_sha256(file), in_place)


def text_of(entries: Iterable[Entry]) -> str:
    """Format entries as lines, each after a break, in case a full disk cut the last short."""
    return "".join(f"\n{json.dumps(entry)}" for entry in entries)


def append(folder: Path, entry: Entry) -> None:
    """Add an entry to the folder's ledger."""
    with (folder / LEDGER_FILE).open("a", encoding="utf-8") as file:
        file.write(text_of([entry]))


class Ledger:
    """What the ledger of ``folder`` said when this was made."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.versions: dict[str, list[Entry]] = {}
        with suppress(FileNotFoundError):
            for line in (folder / LEDGER_FILE).read_bytes().splitlines():
                with suppress(ValueError, TypeError):
                    entry = Entry(*json.loads(line))
                    self.versions.setdefault(entry.name, []).append(entry)

    def current(self, name: str) -> Entry | None:
        """Return the entry of the document as it now is, or None if we never wrote that."""
        file, versions = self.folder / name, self.versions.get(name, [])
        if not versions or not file.is_file():
            return None
        stamp = stamp_of(file)
        for entry in reversed(versions):
            if entry.stamp == stamp and file.stat().st_size > _ALWAYS_HASHED_BYTES:
                return entry
        sha256 = file_sha256(file)
        return next((e._replace(stamp=stamp) for e in versions[::-1] if e.sha256 == sha256), None)

    def was_changed(self, name: str) -> bool:
        """Tell whether someone has changed a document of ours. Damage is no change."""
        file = self.folder / name
        if name not in self.versions or not file.is_file() or self.current(name):
            return False
        return not _is_damaged(file)


def _is_damaged(file: Path) -> bool:
    if file.suffix == ".json":
        try:
            json.loads(file.read_bytes())
        except ValueError:
            return True
    return file.stat().st_size == 0
