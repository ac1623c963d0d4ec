"""Decoding a DICOM file's pixels.

pydicom does the work. This module is also its plugin for the JPEG family, by way of imagecodecs,
since the decoder that pydicom suggests for lossless JPEG is under the GPL.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import imagecodecs
import numpy as np
from pydicom import uid
from pydicom.pixels import get_decoder
from pydicom.pixels.decoders.base import DecodeRunner

from data_tools.base.findings import refusal
from data_tools.scan.reading.dicom.parsing import Header, damage_refused, read_rest

_CODECS = {
    uid.JPEGBaseline8Bit: "jpeg",
    uid.JPEGExtended12Bit: "jpeg",
    uid.JPEGLossless: "jpeg",
    uid.JPEGLosslessSV1: "jpeg",
    uid.JPEGLSLossless: "jpegls",
    uid.JPEGLSNearLossless: "jpegls",
    uid.JPEG2000Lossless: "jpeg2k",
    uid.JPEG2000: "jpeg2k",
    uid.HTJ2KLossless: "jpeg2k",
    uid.HTJ2KLosslessRPCL: "jpeg2k",
    uid.HTJ2K: "jpeg2k",
}
_READABLE = {*_CODECS, *uid.UncompressedTransferSyntaxes, uid.RLELossless}
_PIXEL_KEYWORDS = ("PixelData", "FloatPixelData", "DoubleFloatPixelData")
_END_OF_IMAGE = b"\xff\xd9"


@dataclass(frozen=True)
class StoredPixels:
    """Where a file's pixels are, and how they are stored."""

    path: Path
    start: int
    syntax: uid.UID
    rows: int
    columns: int
    count: int
    bits_allocated: int
    bits_stored: int
    signed: bool

    @classmethod
    def of(cls, header: Header) -> Self:
        """Describe a file's pixels from its header."""
        if header.end is None:
            raise EOFError("the file ends before its pixels")
        elements = header.elements
        return cls(
            path=header.path,
            start=header.end,
            syntax=header.syntax,
            rows=int(elements.Rows),
            columns=int(elements.Columns),
            count=int(elements.get("NumberOfFrames") or 1),
            bits_allocated=int(elements.BitsAllocated),
            bits_stored=int(elements.get("BitsStored") or elements.BitsAllocated),
            signed=bool(elements.get("PixelRepresentation")),
        )

    def decode(self, scan: Path, indices: list[int]) -> Iterator[np.ndarray]:
        """Yield the stored ``[row, column]`` numbers of some of the file's images."""
        if self.syntax not in _READABLE:
            raise refusal(
                scan,
                f"It is compressed in a way that cannot be read ({self.syntax.name}).",
                "Export it without compression.",
            )
        with damage_refused(scan, self.path):
            rest = read_rest(self.path, self.start)
            (keyword,) = (keyword for keyword in _PIXEL_KEYWORDS if keyword in rest)
            options: dict[str, Any] = {
                "rows": self.rows,
                "columns": self.columns,
                "number_of_frames": self.count,
                "samples_per_pixel": 1,
                "photometric_interpretation": "MONOCHROME2",
                "bits_allocated": self.bits_allocated,
                "bits_stored": self.bits_stored,
                "pixel_representation": int(self.signed),
                "pixel_keyword": keyword,
                "pixel_vr": rest[keyword].VR,
                "decoding_plugin": "imagecodecs" if self.syntax in _CODECS else "",
            }
            for index in indices:
                image, _ = get_decoder(self.syntax).as_array(
                    rest[keyword].value, index=index, **options
                )
                yield image


def is_available(syntax: str) -> bool:
    """Tell pydicom whether this plugin decodes a transfer syntax."""
    return syntax in _CODECS


def decode_frame(compressed: bytes, runner: DecodeRunner) -> bytes:
    """Decompress one image for pydicom."""
    # The codecs would fill in the rest of an image that was cut short.
    if _END_OF_IMAGE not in compressed.rstrip(b"\0")[-16:]:
        raise EOFError("the compressed image has no end")
    image = getattr(imagecodecs, f"{_CODECS[runner.transfer_syntax]}_decode")(compressed)
    if image.shape != (runner.rows, runner.columns):
        raise ValueError("the compressed image is not of the stated size")
    return image.astype(f"<u{runner.bits_allocated // 8}").tobytes()


for _syntax in _CODECS:
    get_decoder(_syntax).add_plugin("imagecodecs", (__name__, "decode_frame"))
