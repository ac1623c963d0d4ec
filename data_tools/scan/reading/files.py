"""Which files and folders are scans."""

import hashlib
import re
from collections.abc import Iterator
from pathlib import Path

from data_tools.base.findings import refusal
from data_tools.base.ledger import file_sha256
from data_tools.scan.reading.dicom.choice import choose_series
from data_tools.scan.reading.dicom.discs import dicom_scans
from data_tools.scan.reading.dicom.parsing import is_dicom
from data_tools.scan.reading.dicom.series import Series
from data_tools.scan.reading.side_files import SideFiles
from data_tools.scan.reading.unopened import unopened_scans

ATTRIBUTION_SUFFIX, UPTAKE_SUFFIX, Z_SUFFIX = "-attribution.nii.gz", "-mni.nii.gz", "-z.nii.gz"
"""Each follows ten hexadecimal digits in the name of an image that dpnn writes."""

_OUR_SUFFIXES = "|".join(map(re.escape, (ATTRIBUTION_SUFFIX, UPTAKE_SUFFIX, Z_SUFFIX)))
_OUR_IMAGE = re.compile(rf"-[0-9a-f]{{10}}({_OUR_SUFFIXES})$")
_SYSTEM_FOLDERS = {"__macosx", "$recycle.bin", "system volume information", "lost+found"}
"""At the top of a drive, these hold deleted scans or may not be read."""
_IMAGE_SUFFIX = re.compile(r"\.(nii|hdr|img)(\.gz)?$", re.IGNORECASE)
_OTHER_HALF = str.maketrans("hdrimgHDRIMG", "imghdrIMGHDR")


def is_hidden(name: str) -> bool:
    """Return whether a search passes over this name: system files, and the images that we write."""
    is_system = name.startswith((".", "~$")) or name.casefold() in _SYSTEM_FOLDERS
    return is_system or bool(_OUR_IMAGE.search(name))


def is_image(path: Path) -> bool:
    """Return whether this is named as a NIfTI or Analyze file."""
    return bool(_IMAGE_SUFFIX.search(path.name))


def scan_name(path: Path) -> str:
    """Return the name without its image extension."""
    return _IMAGE_SUFFIX.sub("", path.name)


def name_to_show(path: Path) -> str:
    """Return a scan's name, after its folder's if it has no digit, as in ``smith/pet``."""
    name = re.sub(r"\.dcm$", "", scan_name(path), flags=re.IGNORECASE)
    if re.search(r"\d", name):
        return name
    return f"{path.parent.name}/{name}".lstrip("/")


def image_files(path: Path) -> list[Path]:
    """Return a single file as itself, and either half of a pair as the header and the voxels."""
    suffix = _IMAGE_SUFFIX.search(path.name)
    if not suffix or suffix[1].lower() == "nii":
        return [path]
    other = f"{scan_name(path)}.{suffix[1].translate(_OTHER_HALF)}{suffix[2] or ''}"
    return sorted([path, path.with_name(other)])


def side_files(image: Path) -> SideFiles:
    """Return the JSON sidecars and the SPM .mat file of a NIfTI or Analyze file."""
    return SideFiles(image, scan_name(image))


def visible_folders(root: Path) -> Iterator[tuple[Path, list[Path]]]:
    """Yield each folder under ``root`` with its sorted files, following links but not loops."""

    def descend(folder: Path, above: frozenset[Path]) -> Iterator[tuple[Path, list[Path]]]:
        if (real := folder.resolve()) not in above:
            entries = sorted(entry for entry in folder.iterdir() if not is_hidden(entry.name))
            inner = [entry for entry in entries if entry.is_dir()]
            yield folder, sorted(set(entries) - set(inner))
            for entry in inner:
                yield from descend(entry, above | {real})

    return descend(root, frozenset())


def scans_among(folder: Path, files: list[Path]) -> list[Path]:
    """Return the scans among one folder's files: a pair once, and DICOM slices as the folder."""
    return _scans_in([(folder, files)])


def find_scans(path: Path) -> list[Path]:
    """List the scans in and below a folder.

    Parameters
    ----------
    path
        A folder to search. Anything else is returned as the only scan.

    Returns
    -------
    list of Path
        Each NIfTI or Analyze image, and one folder for each DICOM examination, however many series
        and subfolders it has. What may be a scan but cannot be read is listed too, so that reading
        it gives the reason.
    """
    if not path.is_dir():
        return [path]
    return _scans_in(list(visible_folders(path)))


def _scans_in(folders: list[tuple[Path, list[Path]]]) -> list[Path]:
    dicom = {folder: list(filter(is_dicom_file, files)) for folder, files in folders}
    scans = set(dicom_scans(dicom))
    above_dicom = {
        above for folder in dicom if dicom[folder] for above in (folder, *folder.parents)
    }
    for folder, files in folders:
        images = set(filter(is_image, files)) - set(dicom[folder])
        scans.update(image_files(file)[0] for file in images)
        scans.update(unopened_scans(folder, files))
        is_disc = any(file.name.upper() == "DICOMDIR" for file in files)
        if is_disc and folder not in above_dicom:
            scans.add(folder)
    for scan in scans:
        if (shown := str(scan).encode(errors="replace").decode()) != str(scan):
            raise refusal(shown, "This name is not UTF-8, so no table can hold it.", "Rename it.")
    searched = {folder: rank for rank, (folder, _) in enumerate(folders)}
    return sorted(scans, key=lambda scan: (searched.get(scan, searched.get(scan.parent)), scan))


def is_dicom_file(path: Path) -> bool:
    """Return whether this file is to be read as DICOM, which some scanners name ``.img``."""
    if is_image(path) and image_files(path)[0].exists():
        return False
    return is_dicom(path)


def series_of(scan: Path) -> Series:
    """Return the DICOM series that a folder or file stands for. Raises `RefusalError`."""
    if not scan.is_dir():
        return choose_series(scan, [scan])
    files = (file for _, files in visible_folders(scan) for file in files)
    return choose_series(scan, filter(is_dicom_file, files))


def files_of(scan: Path) -> list[Path]:
    """Return the files that hold a scan's voxels; of a DICOM folder, the chosen series' only."""
    if scan.is_dir() or is_dicom_file(scan):
        return series_of(scan).files
    return image_files(scan)


def source_sha256(scan: Path) -> str:
    """Hash all that decides how a scan is read. Raises `RefusalError` for an oversized folder.

    For one file whose side files change nothing, this is the file's own SHA-256. Otherwise it is
    the hash of the sorted hashes of the scan's files and of what its side files say.
    """
    digests = [file_sha256(path) for path in files_of(scan)]
    if is_image(scan) and (stated := side_files(scan).summary()):
        digests.append(hashlib.sha256(stated).hexdigest())
    if len(digests) == 1:
        return digests[0]
    return hashlib.sha256("".join(sorted(digests)).encode()).hexdigest()
