"""The settings that decide how files become model input."""

from typing import Literal

from pydantic import Field, PositiveFloat

from data_tools.grid import Grid
from data_tools.schema import Section

Modality = Literal["fdg", "generic"]
Intensity = Literal["global_mean", "magnitude", "none"]


class ReadingOptions(Section):
    """What the user states about the files at hand. It never carries over to other files."""


class DataSettings(Section):
    """The ``data`` section of a config, fixed at ``prepare``."""

    modality: Modality = "fdg"
    """``fdg`` uses the MNI grid, registration and brain checks; ``generic`` takes any 3D data."""
    voxel_mm: PositiveFloat = 2.0
    intensity: Intensity = "global_mean"
    target_maps: int = Field(4, ge=1, le=16)
    """How many leading maps of the tensor factorisation are stored as pretraining targets."""
    reading: ReadingOptions = ReadingOptions()


class Preprocessing(Section):
    """All that `preprocess` needs. It travels from prepared data to the run to the model card."""

    modality: Modality
    grid: Grid
    intensity: Intensity
