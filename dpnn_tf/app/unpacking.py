"""Finding an upload's scans, also within its zips."""

import lzma
import shutil
import tempfile
import zlib
from pathlib import Path
from zipfile import BadZipFile, ZipFile

from data_tools.base.findings import RefusalError, refusal
from data_tools.scan.reading.files import find_scans, is_hidden
from dpnn_tf.app.uploads import check_limits, new_file

_DEEPEST_ZIP = 3
_ENCRYPTED = 0x1
_UNPACK_IT = "Unpack it yourself, and add the folder."


def scans_in_upload(folder: Path) -> dict[Path, RefusalError | None]:
    """Replace each zip by a folder of its name, and list the scans.

    A zip that cannot be unpacked, or has no scan, is listed with the reason. So is an upload that
    has none. A zip below the top that looks like no scan, such as a disc's viewer, is left alone.
    """
    unpacker = _Unpacker()
    refused: dict[Path, RefusalError] = {}
    chosen = sorted(file for file in folder.iterdir() if not is_hidden(file.name))
    scans = find_scans(folder)
    candidates = [*chosen, *scans]
    for _ in range(_DEEPEST_ZIP):
        zips = [file for file in dict.fromkeys(candidates) if _is_zip(file) and file not in refused]
        if not zips:
            break
        for archive in zips:
            try:
                unpacker.unpack(archive)
            except RefusalError as error:
                refused[archive] = RefusalError(*error.findings)
        scans = candidates = find_scans(folder)

    with_scans = {path for scan in (*scans, *refused) for path in (scan, *scan.parents)}
    if not with_scans:
        return {chosen[0] if len(chosen) == 1 else folder: _no_scan()}
    is_one_disc = folder in scans or any(path.name.upper() == "DICOMDIR" for path in chosen)
    if not is_one_disc:
        empty = [path for path in chosen if path.is_dir() and path not in with_scans]
        refused |= dict.fromkeys(empty, _no_scan())
    return {**dict.fromkeys(scans), **refused}


def _is_zip(path: Path) -> bool:
    return path.suffix.lower() == ".zip" and path.is_file()


def _no_scan() -> RefusalError:
    return refusal(
        "",
        "No scan was found in it.",
        "Add a folder of DICOM files, a zip of a disc, or NIfTI files (.nii or .nii.gz).",
    )


class _Unpacker:
    """Unpacks the zips of one upload, which share one limit."""

    def __init__(self) -> None:
        self._files = self._bytes = 0

    def unpack(self, archive: Path) -> None:
        with tempfile.TemporaryDirectory(prefix=".", dir=archive.parent) as scratch:
            unpacked = Path(scratch, "z")
            unpacked.mkdir()
            try:
                with ZipFile(archive) as opened:
                    self._extract(opened, unpacked)
            except NotImplementedError as error:
                problem = "This zip is compressed in a way that the app cannot read."
                raise refusal("", problem, _UNPACK_IT) from error
            except (BadZipFile, EOFError, OSError, ValueError, zlib.error, lzma.LZMAError) as error:
                problem = "This zip is damaged or incomplete."
                raise refusal("", problem, "Copy or download it again.") from error
            archive.unlink()
            unpacked.rename(archive)

    def _extract(self, opened: ZipFile, folder: Path) -> None:
        members = [item for item in opened.infolist() if not item.filename.endswith(("/", "\\"))]
        if any(member.flag_bits & _ENCRYPTED for member in members):
            raise refusal("", "This zip has a password.", _UNPACK_IT)
        # zipfile reads no more of a member than its stated size.
        files = self._files + len(members)
        size = self._bytes + sum(member.file_size for member in members)
        check_limits(files, size, "Unpacked, this zip would take the upload to")
        self._files, self._bytes = files, size
        for member in members:
            with opened.open(member) as packed, new_file(folder, member.filename) as file:
                shutil.copyfileobj(packed, file)
