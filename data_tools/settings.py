"""The ``data`` section of a config: how to read a cohort and prepare its scans."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, ConfigDict, Field, PositiveFloat, field_validator

from data_tools.base.schema import Section
from data_tools.scan.reading.options import ReadingOptions
from data_tools.scan.settings import Intensity, Modality

USUAL_CONTROLS = (
    "HC", "HCs", "NC", "CN", "HV", "CTRL", "CTL", "CON", "control", "controls", "healthy", "normal",
    "healthy control", "healthy controls", "normal control", "normal controls",
    "healthy volunteer", "cognitively normal", "Kontrolle", "gesund",
)  # fmt: skip


def _as_list(value: object) -> object:
    """Accept ``HC``, ``PD,MSA`` and ``null`` where a list is expected."""
    if value is None:
        return ()
    if isinstance(value, str | int):
        return [name.strip() for name in str(value).split(",")]
    return value


Names = Annotated[tuple[Annotated[str, Field(min_length=1)], ...], BeforeValidator(_as_list)]


class Columns(Section):
    """The sheet's headings, where they are not among those that are recognised."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    subject: str | None = None
    path: str | None = None
    diagnosis: str | None = None
    site: str | None = None
    fold: str | None = None
    age: str | None = None
    sex: str | None = None
    duration: str | None = None
    scan_date: str | None = None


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
    classes: Names = ()
    """The diagnoses to tell apart; any other is "none of these". If empty, each is a class."""
    others: Names = ()
    """Diagnoses that are none of the classes, although they look like one's subtype."""
    controls: Names = USUAL_CONTROLS
    """The labels of healthy people."""
    covariates: Names = ()
    """The headings of further columns to keep, beside age, sex, duration and scan date."""
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    """How to read a scan date such as 01/02/2024, where the other dates do not show it."""
    trust_paths: bool = False
    """Accept paths that bear other rows' IDs, as when files have a numbering of their own."""
    scans: str | None = None
    """The folder of scans, if it is not the sheet's own."""
    template: str | None = None
    """An FDG image to register to, in place of the built-in template."""
    drop_refused: bool = False
    """Go on without the rows and scans that are refused, rather than stop."""

    @field_validator("classes")
    @classmethod
    def _check_classes(cls, classes: tuple[str, ...]) -> tuple[str, ...]:
        if len(classes) == 1 or len({name.casefold() for name in classes}) < len(classes):
            raise ValueError("name two or more classes, each once, such as [PD, MSA, PSP]")
        return classes
