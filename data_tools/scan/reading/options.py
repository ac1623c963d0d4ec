"""What a user may state about files whose headers leave it open."""

import re
from dataclasses import dataclass
from typing import Literal

from pydantic import ConfigDict, field_validator

from data_tools.base.findings import Finding
from data_tools.base.schema import Section


class ReadingOptions(Section):
    """What the user states about the files at hand. It never carries over to other files."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    orientation: str | None = None
    """Where the voxel axes point, such as ``LAS``, in files whose header does not settle it."""
    frames: str | None = None
    """The frames of a dynamic scan to average, such as ``3-6``, counting from 1."""

    @field_validator("orientation")
    @classmethod
    def _names_each_axis_once(cls, codes: str | None) -> str | None:
        if codes and sorted(codes.upper().translate(str.maketrans("LPI", "RAS"))) != list("ARS"):
            raise ValueError("expected one each of L/R, P/A and I/S, such as LAS or RAS")
        return codes.upper() if codes else None

    @field_validator("frames")
    @classmethod
    def _is_a_range(cls, frames: str | None) -> str | None:
        if frames is not None:
            match = re.fullmatch(r"([0-9]+)(?:-([0-9]+))?", frames)
            if not match or not 1 <= int(match[1]) <= int(match[2] or match[1]):
                raise ValueError("expected a frame or a range such as 3-6, counting from 1")
        return frames


@dataclass(frozen=True, kw_only=True)
class MissingStatement(Finding):
    """The refusal of a sound file that can be read once the user states a reading option."""

    option: Literal["orientation", "frames"]
    """The field of `ReadingOptions` to ask for."""
    frame_count: int = 1
    """How many frames there are to choose from."""
