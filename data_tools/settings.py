"""The settings that decide how files become model input."""

import re
from typing import Literal

from pydantic import ConfigDict, Field, PositiveFloat, field_validator

from data_tools.grid import Grid
from data_tools.schema import PackedArray, Section

Modality = Literal["fdg", "generic"]
Intensity = Literal["global_mean", "magnitude", "none"]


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


class Columns(Section):
    """The sheet's headings, where they are not among those that are recognised."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    subject: str | None = None
    path: str | None = None
    diagnosis: str | None = None
    site: str | None = None
    fold: str | None = None


class DataSettings(Section):
    """The ``data`` section of a config, fixed at ``prepare``."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    modality: Modality = "fdg"
    """``fdg`` uses the MNI grid, registration and brain checks; ``generic`` takes any 3D data."""
    voxel_mm: PositiveFloat = 2.0
    intensity: Intensity = "global_mean"
    reading: ReadingOptions = ReadingOptions()
    columns: Columns = Columns()
    worksheet: str | None = None
    """Which worksheet to read, in a workbook where several hold a cohort."""
    class_map: dict[str, str] = Field(default_factory=dict)
    """Labels to rename or merge, such as ``{MSA-P: MSA, MSA-C: MSA}``."""
    scans: str | None = None
    """The folder of scans, if it is not the sheet's own."""
    template: str | None = None
    """An FDG image to register to, in place of the cohort's mean or the built-in template."""
    drop_refused: bool = False
    """Go on without the rows and scans that are refused, rather than stop."""


class Template(Section):
    """What scans in the scanner's space are registered to."""

    origin: Literal["cohort", "user"]
    uptake: PackedArray
    """On `data_tools.scan.template.TEMPLATE_GRID`."""


class Preprocessing(Section):
    """All that `preprocess` needs. It travels from prepared data to the run to the model card."""

    modality: Modality
    grid: Grid
    intensity: Intensity
    template: Template | None = None
    """None stands for the built-in template."""
    centred: bool = False
    """Generic scans that share no space are each put in the middle of the grid."""
