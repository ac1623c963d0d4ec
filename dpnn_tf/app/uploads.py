"""The files of one drop, kept in a folder of their own until they are read."""

import re
import secrets
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from data_tools.base.findings import RefusalError, refusal
from data_tools.scan.reading.files import image_files

MAX_BYTES = 8 * 10**9
"""Of one upload, and again of all that its zips unpack to. A whole-body PET/CT has 1 to 2 GB."""
MAX_FILES = 50_000

_DEEPEST = 32
_SIDE_FILE_SUFFIXES = (".json", ".mat")
_ABSOLUTE = re.compile(r"([a-z]:)?[/\\]", re.IGNORECASE)
# What Windows forbids in a name: these characters, a last dot or space, and a device's name.
_FORBIDDEN = re.compile(
    r'[<>:"|?*\x00-\x1f]|[. ]$|^(?=(con|prn|aux|nul|com\d|lpt\d) *(\.|$)).', re.IGNORECASE
)
_PRIVATE_USE = 0xF000
_AS_GIVEN = {_PRIVATE_USE + code: code for code in range(128)}


def check_limits(files: int, size: int, subject: str) -> None:
    """Refuse too many files or bytes. ``subject`` opens the sentence, as in "The upload has"."""
    remedy = "Add fewer patients at a time, or only the folder of the PET series."
    if files > MAX_FILES:
        raise refusal("", f"{subject} more than the limit of {MAX_FILES:,} files.", remedy)
    if size > MAX_BYTES:
        raise refusal("", f"{subject} more than the limit of {MAX_BYTES / 1e9:g} GB.", remedy)


@contextmanager
def new_file(folder: Path, name: str) -> Iterator[BinaryIO]:
    """Create the file that a browser or a zip calls ``name``, which must lie within ``folder``.

    Characters that some system forbids are stored as private-use ones; `Upload.as_given` turns
    them back.
    """
    parts = [part for part in re.split(r"[/\\]", name) if part not in ("", ".")]
    if _ABSOLUTE.match(name) or ".." in parts or not parts:
        problem = f"It names a path outside its own folder ({name})."
        raise refusal("", problem, "Ask for a new copy of the scan.")
    if len(parts) > _DEEPEST:
        raise refusal("", f"It has folders over {_DEEPEST} deep.", "Add the scan's own folder.")
    stored = [_FORBIDDEN.sub(lambda found: chr(_PRIVATE_USE + ord(found[0])), p) for p in parts]
    path = folder.joinpath(*stored)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("xb") as file:
            yield file
    except FileExistsError as error:
        problem = f"Two of its files are called {name}."
        raise refusal("", problem, "Add them one at a time, or each in its folder.") from error
    except OSError as error:
        raise _not_stored(name, error) from error


def _not_stored(name: str, error: OSError) -> RefusalError:
    problem = f"{name} could not be stored: {error.strerror or error}."
    return refusal("", problem, "Check that the disk has room, and that no name is very long.")


class Upload:
    """A new folder in ``parent``, and a count of what has arrived in it."""

    def __init__(self, parent: Path) -> None:
        self.key = secrets.token_hex(6)
        # Two levels, so that no search for a sidecar above a scan reaches another upload's.
        self._top = parent / self.key
        self.folder = self._top / "files"
        self.folder.mkdir(parents=True)
        self.begun = self.last_heard = time.monotonic()
        self._files = self._bytes = 0

    def count(self, files: int = 0, size: int = 0) -> None:
        """Add what has arrived, and refuse it if the upload is then past a limit."""
        self.last_heard = time.monotonic()
        self._files += files
        self._bytes += size
        check_limits(self._files, self._bytes, "The upload has")

    def name_of(self, path: Path) -> str:
        """Return a path as the user knows it."""
        if path == self.folder:
            return "the chosen files"
        return self.as_given(path.relative_to(self.folder).as_posix())

    def as_given(self, text: str) -> str:
        """Take this upload's folder out of any path in a message, and restore the names."""
        native = str(self.folder)
        for spelling in (native, repr(native)[1:-1], self.folder.as_posix()):
            text = re.sub(re.escape(spelling) + r"[/\\]*", "", text)
        return text.translate(_AS_GIVEN)

    def keep_only(self, scans: Sequence[Path]) -> None:
        """Delete every file that these scans do not need; with no scans, the whole upload."""
        if not scans:
            shutil.rmtree(self._top, ignore_errors=True)
            return
        needed = {file for scan in scans for file in image_files(scan)}
        for file in list(self.folder.rglob("*")):
            is_needed = not needed.isdisjoint([file, *file.parents])
            if file.is_file() and not is_needed and file.suffix.lower() not in _SIDE_FILE_SUFFIXES:
                file.unlink()
