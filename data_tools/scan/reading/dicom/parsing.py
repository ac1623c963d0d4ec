"""Reading as much of one DICOM file as is needed, with pydicom."""

import os
import re
import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import BinaryIO

from pydicom import Dataset
from pydicom.filereader import read_dataset
from pydicom.tag import BaseTag, Tag
from pydicom.uid import (
    UID,
    DeflatedExplicitVRLittleEndian,
    ExplicitVRBigEndian,
    ExplicitVRLittleEndian,
    ImplicitVRLittleEndian,
)

from data_tools.base.findings import RefusalError, refusal
from data_tools.scan.reading.layout import MAX_VOXELS

PIXELS = Tag("FloatPixelData")
"""The lowest of the tags that hold pixels."""

_PREAMBLE_BYTES = 128
_MAX_INFLATED_BYTES = 2 * MAX_VOXELS
_NUMBERED_NAME = re.compile(r"[^.]*[0-9][^.]*|.*\.[0-9]+")
# A low element of group 2 or 8, then a value representation or a short length.
_FIRST_ELEMENT = re.compile(
    rb"[\x02\x08]\0.\0(UL|OB|UI|CS|DA|SH|SQ|.\0\0\0)|\0\x08\0.(UL|UI|CS)", re.DOTALL
)

# Scanners and anonymisers break the rules for values that are never used here.
warnings.filterwarnings("ignore", module="pydicom")


@dataclass(frozen=True)
class Header:
    """A file's elements before some tag."""

    path: Path
    elements: Dataset
    syntax: UID
    sop_class: UID
    end: int | None
    """Where the next element starts; None if the file ended first."""


def is_dicom(path: Path) -> bool:
    """Return whether a file is DICOM by its name or first bytes, or is a slice that failed to copy.

    Such a slice has a numbered name without an extension, and is empty, blank or unreadable.
    """
    if path.suffix.lower() in (".dcm", ".ima", ".dicom"):
        return True
    if path.name.upper() == "DICOMDIR" or not path.is_file():
        return False
    try:
        with path.open("rb") as file:
            start = file.read(_PREAMBLE_BYTES + 4)
    except OSError:
        start = b""
    if start[_PREAMBLE_BYTES:] == b"DICM" or _FIRST_ELEMENT.match(start):
        return True
    return not start.strip(b"\0DIC") and bool(_NUMBERED_NAME.fullmatch(path.name))


def read_header(path: Path, *, before: int = PIXELS, tags: list[int] | None = None) -> Header:
    """Read the elements that come ``before`` a tag, or only ``tags`` among them."""
    reached = False
    first_unwanted = int(before)

    def stop(tag: BaseTag, vr: str | None, length: int) -> bool:
        nonlocal reached
        number = int(tag)
        reached = number >= first_unwanted
        is_blank = number == 0 and length == 0
        return reached or is_blank

    with _opened(path) as (stream, syntax, sop_class):
        elements = read_dataset(stream, *_encoding(syntax), stop_when=stop, specific_tags=tags)
        return Header(path, elements, syntax, sop_class, stream.tell() if reached else None)


def read_rest(path: Path, start: int) -> Dataset:
    """Read the elements from a header's end on, which are the pixels."""
    with _opened(path) as (stream, syntax, _):
        stream.seek(start)
        return read_dataset(
            stream, *_encoding(syntax), stop_when=lambda tag, *_: tag.group != PIXELS.group
        )


@contextmanager
def damage_refused(scan: Path, file: Path) -> Iterator[None]:
    """Turn whatever a bad file makes pydicom or a decoder raise into a refusal that names it."""
    try:
        yield
    except RefusalError:
        raise
    except Exception as error:
        raise damaged_file(scan, file) from error


def damaged_file(scan: Path, file: Path) -> RefusalError:
    """Return the refusal of a scan because one of its files cannot be read."""
    name = name_within(scan, file)
    if file.exists() and not os.access(file, os.R_OK):
        return refusal(scan, f"You may not read {name}.", "Change its permissions.")
    problem = f"{name} is truncated or damaged, and holds no readable image."
    return refusal(scan, problem, "Copy or export the series again.")


def name_within(scan: Path, file: Path) -> str:
    """Return the shortest name that finds a file or folder of a scan."""
    return file.name if file == scan else file.relative_to(scan).as_posix()


@contextmanager
def _opened(path: Path) -> Iterator[tuple[BinaryIO, UID, UID]]:
    """Open a file at its first element, with its transfer syntax and its SOP class."""
    with path.open("rb") as file:
        if file.read(_PREAMBLE_BYTES + 4)[_PREAMBLE_BYTES:] != b"DICM":
            file.seek(0)
        meta = read_dataset(file, False, True, stop_when=lambda tag, *_: tag.group != 2)
        syntax = UID(raw_text(meta, Tag(2, 0x10))) or _syntax_of_bare(file)
        sop_class = UID(raw_text(meta, Tag(2, 0x02)))
        if syntax == DeflatedExplicitVRLittleEndian:
            inflated = zlib.decompressobj(-zlib.MAX_WBITS).decompress(
                file.read(), _MAX_INFLATED_BYTES
            )
            yield BytesIO(inflated), ExplicitVRLittleEndian, sop_class
        else:
            yield file, syntax, sop_class


def raw_text(elements: Dataset, tag: BaseTag) -> str:
    """Return an element's bytes as text, many times faster than pydicom would convert them."""
    element = elements.get_item(tag, keep_deferred=True)
    if element is None or not isinstance(element.value, bytes):
        return ""
    return element.value.decode("latin-1").strip("\0 ")


def _syntax_of_bare(file: BinaryIO) -> UID:
    """Tell the transfer syntax from the first element, in a file that does not state it."""
    start = file.read(6)
    file.seek(-len(start), 1)
    if not start[4:].isalpha():
        return ImplicitVRLittleEndian
    return ExplicitVRBigEndian if start.startswith(b"\0\x08") else ExplicitVRLittleEndian


def _encoding(syntax: UID) -> tuple[bool, bool]:
    """Return whether value representations are implicit, and whether bytes are little-endian."""
    return syntax == ImplicitVRLittleEndian, syntax != ExplicitVRBigEndian
