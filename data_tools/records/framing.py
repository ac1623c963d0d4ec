"""The framing of a TFRecord file's entries, without TensorFlow."""

import struct
from collections.abc import Iterator
from pathlib import Path

import google_crc32c

_LENGTH_BYTES, _CHECKSUM_BYTES = 8, 4


def _checksum(data: bytes) -> bytes:
    """Return TFRecord's masked CRC-32C."""
    crc = google_crc32c.value(data)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def frame(payload: bytes) -> bytes:
    """Frame a TFRecord entry: the length, its checksum, the payload and its checksum."""
    length = struct.pack("<Q", len(payload))
    return b"".join([length, _checksum(length), payload, _checksum(payload)])


def payloads(path: Path, offset: int = 0) -> Iterator[bytes]:
    """Yield each payload from ``offset`` on. Raises ValueError at one cut short or altered."""
    with path.open("rb") as file:
        file.seek(offset)
        while header := file.read(_LENGTH_BYTES + _CHECKSUM_BYTES):
            length = _checked(header[:_LENGTH_BYTES], header[_LENGTH_BYTES:])
            yield _checked(file.read(int.from_bytes(length, "little")), file.read(_CHECKSUM_BYTES))


def _checked(data: bytes, checksum: bytes) -> bytes:
    if checksum != _checksum(data):
        raise ValueError("the record does not match its checksum")
    return data
