"""Which files and folders are scans."""

import hashlib
import os
import re
from collections.abc import Iterator
from pathlib import Path

from data_tools.base.findings import refusal

ATTRIBUTION_SUFFIX = "-attribution.nii.gz"
"""It follows ten hexadecimal digits in the name of each map that `dpnn predict` writes."""

_OUR_MAP = re.compile(rf"-[0-9a-f]{{10}}{re.escape(ATTRIBUTION_SUFFIX)}$")
_IMAGE_SUFFIX = re.compile(r"\.(nii|hdr|img)(\.gz)?$", re.IGNORECASE)
_OTHER_HALF = str.maketrans("hdrimgHDRIMG", "imghdrIMGHDR")


def is_hidden(name: str) -> bool:
    """Whether a search of a folder passes over this, as it does over our own attribution maps."""
    return name.startswith((".", "~$")) or name == "__MACOSX" or bool(_OUR_MAP.search(name))


def is_image(path: Path) -> bool:
    """Whether this is named as a NIfTI or Analyze file."""
    return bool(_IMAGE_SUFFIX.search(path.name))


def is_dicom(path: Path) -> bool:
    """DICOM files often have no extension, so this looks for the format's signature."""
    if path.suffix.lower() in (".dcm", ".ima"):
        return True
    if path.name.upper() == "DICOMDIR" or not os.access(path, os.R_OK) or not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(132)[128:] == b"DICM"


def scan_name(path: Path) -> str:
    """The name without its image extension."""
    return _IMAGE_SUFFIX.sub("", path.name)


def image_files(path: Path) -> list[Path]:
    """A single file as itself; either half of a pair as the header and then the voxels."""
    suffix = _IMAGE_SUFFIX.search(path.name)
    if not suffix or suffix[1].lower() == "nii":
        return [path]
    other = f"{scan_name(path)}.{suffix[1].translate(_OTHER_HALF)}{suffix[2] or ''}"
    return sorted([path, path.with_name(other)])


def visible_folders(root: Path) -> Iterator[tuple[Path, list[Path]]]:
    """Each folder under ``root`` with its files, sorted, following links but not round a loop."""

    def descend(folder: Path, above: frozenset[Path]) -> Iterator[tuple[Path, list[Path]]]:
        if (real := folder.resolve()) not in above:
            entries = sorted(entry for entry in folder.iterdir() if not is_hidden(entry.name))
            inner = [entry for entry in entries if entry.is_dir()]
            yield folder, sorted(set(entries) - set(inner))
            for entry in inner:
                yield from descend(entry, above | {real})

    return descend(root, frozenset())


def scans_among(folder: Path, files: list[Path]) -> list[Path]:
    """The images among a folder's files, a pair once, and the folder itself if it holds DICOM."""
    images = sorted({image_files(file)[0] for file in files if is_image(file)})
    scans = [folder] * any(is_dicom(file) for file in files if not is_image(file)) + images
    for scan in scans:
        if (shown := str(scan).encode(errors="replace").decode()) != str(scan):
            raise refusal(shown, "This name is not UTF-8, so no table can hold it.", "Rename it.")
    return scans


def find_scans(path: Path) -> list[Path]:
    """The scans in and below a folder; a folder of DICOM files is one. Anything else is itself."""
    if not path.is_dir():
        return [path]
    return [scan for folder, files in visible_folders(path) for scan in scans_among(folder, files)]


def files_of(scan: Path) -> list[Path]:
    if scan.is_dir():
        return [file for _, files in visible_folders(scan) for file in files if is_dicom(file)]
    return image_files(scan)


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def source_sha256(scan: Path) -> str:
    """The hash of a single file, or the hash of the sorted hashes of a scan's several files."""
    digests = [file_sha256(path) for path in files_of(scan)]
    if len(digests) == 1:
        return digests[0]
    return hashlib.sha256("".join(sorted(digests)).encode()).hexdigest()
