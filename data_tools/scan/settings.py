"""The settings that decide how a scan becomes model input."""

from typing import Any, Literal

from pydantic import PositiveInt, SerializerFunctionWrapHandler, field_validator, model_serializer

from data_tools.base.findings import refusal
from data_tools.base.schema import PackedArray, Section
from data_tools.scan.grid import Grid

Modality = Literal["fdg", "generic"]
Intensity = Literal["global_mean", "magnitude", "none"]

PREPROCESSING_VERSION = 2
"""What new data is prepared with. 1 kept an FDG brain's surroundings; 2 sets them to zero."""


class Template(Section):
    """The image that FDG scans are registered to, if it is not the built-in one."""

    origin: Literal["cohort", "user"]
    """Only data and models of version 1 carry a cohort's mean."""
    uptake: PackedArray
    """On `data_tools.scan.space.template.TEMPLATE_GRID`."""


class Preprocessing(Section):
    """All that `preprocess` needs. It travels from prepared data to the run to the model card."""

    modality: Modality
    grid: Grid
    intensity: Intensity
    template: Template | None = None
    """None stands for the built-in template."""
    centred: bool = False
    """Generic scans that share no space are each put in the middle of the grid."""
    version: PositiveInt = 1
    """Documents that name no version have version 1. See `PREPROCESSING_VERSION`."""

    @property
    def masks_brain(self) -> bool:
        """Whether model input is zero outside `data_tools.scan.space.template.brain_mask`."""
        return self.modality == "fdg" and self.version >= 2

    @field_validator("version")
    @classmethod
    def _refuse_newer(cls, version: int) -> int:
        if version > PREPROCESSING_VERSION:
            raise refusal(
                "The preprocessing",
                f"It has version {version}; this release of dpnn-tf knows up to version "
                f"{PREPROCESSING_VERSION}.",
                "Upgrade dpnn-tf.",
            )
        return version

    @model_serializer(mode="wrap")
    def _omit_version_1(self, serialise: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """Write version 1 as it always was, since a run knows its data by a hash of this JSON."""
        fields: dict[str, Any] = serialise(self)
        if self.version == 1:
            fields.pop("version", None)
        return fields
