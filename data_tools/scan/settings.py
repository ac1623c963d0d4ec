"""The settings that decide how a scan becomes model input."""

from typing import Literal

from data_tools.base.schema import PackedArray, Section
from data_tools.scan.grid import Grid

Modality = Literal["fdg", "generic"]
Intensity = Literal["global_mean", "magnitude", "none"]


class Template(Section):
    """What scans in the scanner's space are registered to."""

    origin: Literal["cohort", "user"]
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
