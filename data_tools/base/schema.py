"""The base of every typed section: configs, indexes and model cards."""

import json
import zlib
from contextlib import suppress
from pathlib import Path
from typing import ClassVar, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, ValidationError

from data_tools.base.findings import refusal
from data_tools.base.output import write_text


class Section(BaseModel):
    """A typed, immutable mapping, in which an unknown key is an error."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        defer_build=True,
        ser_json_bytes="base64",
        val_json_bytes="base64",
    )


class PackedArray(Section):
    """A small float32 array that travels inside JSON."""

    shape: tuple[int, ...]
    deflated: bytes

    @classmethod
    def pack(cls, array: np.ndarray) -> Self:
        """Deflate an array as float32."""
        return cls(shape=array.shape, deflated=zlib.compress(array.astype("<f4").tobytes()))

    def unpack(self) -> np.ndarray:
        """Return the array, which is read-only."""
        return np.frombuffer(zlib.decompress(self.deflated), "<f4").reshape(self.shape)


class Stored(Section):
    """A JSON document that users keep, and that every later release must open."""

    KIND: ClassVar[str]
    """What users call the thing described, such as "prepared data"."""
    NEWEST_FORMAT: ClassVar[int] = 1

    format_version: int = 1

    @classmethod
    def parse(cls, text: str | bytes, where: object) -> Self:
        """Parse the document, refusing a newer format by name before looking at anything else."""
        try:
            cls._check_version(text, where)
            return cls.model_validate_json(text)
        except (ValueError, KeyError, TypeError, ValidationError) as error:
            raise refusal(
                where,
                f"The description of this {cls.KIND} is damaged.",
                "Restore it from a copy, or make it again in a new folder.",
            ) from error

    @classmethod
    def read(cls, path: Path) -> Self:
        """Read the document. Raises `RefusalError` if it is missing, damaged or newer."""
        if not path.is_file():
            raise refusal(
                path.parent,
                f"No finished {cls.KIND} is here: {path.name} is missing.",
                "Check the path, or run the command that makes it to its end.",
            )
        return cls.parse(path.read_bytes(), path)

    @classmethod
    def refuse_if_newer(cls, path: Path) -> None:
        """Refuse a document of a newer format. A missing or damaged one may be made again."""
        with suppress(FileNotFoundError, ValueError, KeyError, TypeError):
            cls._check_version(path.read_bytes(), path)

    @classmethod
    def _check_version(cls, text: str | bytes, where: object) -> None:
        if (version := json.loads(text)["format_version"]) > cls.NEWEST_FORMAT:
            raise refusal(
                where,
                f"This {cls.KIND} has format version {version}; this release of dpnn-tf "
                f"reads up to version {cls.NEWEST_FORMAT}.",
                "Upgrade dpnn-tf.",
            )

    def write(self, path: Path) -> None:
        """Write the document so that it appears whole or not at all."""
        write_text(path, self.model_dump_json(indent=1))
