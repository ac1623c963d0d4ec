"""The ``data`` section of a config: how to read a cohort and prepare its scans."""

from pydantic import ConfigDict, Field, PositiveFloat

from data_tools.base.schema import Section
from data_tools.scan.reading.options import ReadingOptions
from data_tools.scan.settings import Intensity, Modality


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
