"""Files that may hold a scan but cannot be read as they are, so that none is passed over."""

import re
from pathlib import Path
from zipfile import BadZipFile, ZipFile

_OTHER_FORMAT = re.compile(r"\.(v|mnc|nrrd|mha|mhd|mgz|mgh|dcm\.gz|nii\.(bz2|zst))$", re.IGNORECASE)
_ARCHIVE = re.compile(r"\.(zip|7z|rar|iso|tar|tgz|tar\.gz)$", re.IGNORECASE)
_SCAN_MEMBER = re.compile(
    r"(\.(dcm|ima|nii|nii\.gz|hdr)|(^|/)(DICOMDIR|[a-z_]{0,5}[0-9][0-9._]*))$", re.IGNORECASE
)


def is_archive(path: Path) -> bool:
    """Return whether this is named as an archive or a disc image."""
    return bool(_ARCHIVE.search(path.name))


def unopened_scans(folder: Path, files: list[Path]) -> list[Path]:
    """Return the archives and other image formats that have no unpacked or converted namesake."""
    found = []
    for file in files:
        suffix = _OTHER_FORMAT.search(file.name) or _ARCHIVE.search(file.name)
        if not suffix:
            continue
        name = file.name[: suffix.start()]
        if any((folder / f"{name}{end}").exists() for end in ("", ".nii", ".nii.gz", ".hdr")):
            continue
        if file.suffix.lower() != ".zip" or _holds_packed_scan(file):
            found.append(file)
    return found


def _holds_packed_scan(archive: Path) -> bool:
    """Tell a zipped scan from a disc's zipped viewer, and from what was unpacked on the spot."""
    try:
        with ZipFile(archive) as opened:
            member = next(filter(_SCAN_MEMBER.search, opened.namelist()), None)
        return member is not None and not (archive.parent / member.lstrip("/")).exists()
    except (BadZipFile, OSError, ValueError, NotImplementedError):
        return True
