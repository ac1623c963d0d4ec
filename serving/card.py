"""What an exported model says about itself. It names no patient, file or hash of a scan."""

import datetime
from importlib.metadata import version
from typing import ClassVar

from pydantic import Field

from data_tools.base.schema import PackedArray, Section, Stored
from data_tools.scan.settings import Preprocessing

INTENDED_USE = (
    "For research use only; not a medical device. The model knows only the classes that it was "
    "trained on: a healthy person, or one with another disease, is still assigned to one of them."
)


class Provenance(Section):
    """How the model was made. The scores are of single members, not of their ensemble."""

    recipe: str
    members: int
    training_counts: dict[str, int]
    """Labelled scans per class."""
    accuracy: float | None
    """Cross-validated, like the next two; None where it is undefined."""
    balanced_accuracy: float | None
    macro_auc: float | None
    date: datetime.date = Field(default_factory=datetime.date.today)
    package_version: str = Field(default_factory=lambda: version("dpnn-tf"))
    tensorflow_version: str = Field(default_factory=lambda: version("tensorflow"))


class ModelCard(Stored):
    """All that a client needs to prepare a scan and to read the answer."""

    KIND: ClassVar[str] = "model"

    classes: tuple[str, ...] = Field(min_length=2)
    """In the order of the columns of ``probabilities``."""
    preprocessing: Preprocessing
    min_confidence: float = Field(ge=0)
    """A scan whose top probability is below this is indeterminate."""
    target_error: float = Field(ge=0, le=1)
    """The error rate among answered scans that ``min_confidence`` was set for."""
    typical_projections: dict[str, PackedArray]
    """Per class, ``[height, width, maps]``."""
    simulated: bool
    provenance: Provenance
    intended_use: str = INTENDED_USE
