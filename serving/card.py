"""What an exported model says about itself. It names no patient, file or hash of a scan."""

import datetime
from importlib.metadata import version
from typing import ClassVar

from pydantic import Field

from data_tools.base.schema import PackedArray, Section, Stored
from data_tools.norms.regional import RegionalNorms
from data_tools.scan.settings import Preprocessing

INTENDED_USE = (
    "For research use only; not a medical device. The model knows only the classes that it was "
    "trained on: a healthy person, or one with another disease, may still be given one of them."
)
UNFAMILIAR = "The scan is unlike the training cohort"
"""How the reason begins for a scan that may be from another hospital."""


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


class Adaptation(Section):
    """How a model was fitted to another hospital."""

    people: int
    """Whose scans were used, of whom ``labelled`` had a class and ``healthy`` were controls."""
    labelled: int
    healthy: int
    shares: dict[str, float]
    """Each class's share of the patients, estimated for those without a label."""
    limit_factors: tuple[float, ...]
    """By how much each of the gate's limits was widened for this hospital's scatter."""
    date: datetime.date = Field(default_factory=datetime.date.today)


class RegionalRange(Section):
    """A group's uptake in each region, as a ratio to the whole-brain mean."""

    people: int
    mean: tuple[float, ...]
    sd: tuple[float, ...]


class ModelCard(Stored):
    """All that a client needs to prepare a scan and to read the answer."""

    KIND: ClassVar[str] = "model"
    NEWEST_FORMAT: ClassVar[int] = 2

    format_version: int = 2
    classes: tuple[str, ...] = Field(min_length=2)
    """In the order of the columns of ``probabilities``."""
    preprocessing: Preprocessing
    min_confidence: float = Field(ge=0)
    """A scan whose top probability is below this is indeterminate; at 1, every scan is."""
    target_error: float = Field(ge=0, le=1)
    """The error rate among answered scans that ``min_confidence`` was set for."""
    typical_projections: dict[str, PackedArray]
    """Per class, ``[height, width, maps]``."""
    simulated: bool
    provenance: Provenance
    intended_use: str = INTENDED_USE
    attainable_error: float | None = None
    """The lowest error rate that the training cohort could show."""
    equal_prior: bool = False
    """Whether the probabilities take the classes to be equally common, or as common as they were
    in training."""
    other_examples: int = 0
    """How many people with none of the classes taught the model to decline."""
    adaptation: Adaptation | None = None
    norms: RegionalNorms | None = None
    """Of the training cohort's healthy controls, if it had enough. They have no term for age."""
    regional_ranges: dict[str, RegionalRange] = Field(default_factory=dict)
    """Without norms: of each class, and of the controls, that had enough people."""

    @property
    def condition(self) -> str:
        """What an answer takes for granted, as in "If this is MSA, PD or PSP"; it may be empty."""
        if self.other_examples:
            return ""
        return f"If this is {', '.join(self.classes[:-1])} or {self.classes[-1]}"

    def answer_in_words(self, predicted: str) -> str:
        """Word an answer as no more than it is."""
        if self.condition:
            return f"{self.condition}: most like {predicted}"
        return f"Most like {predicted}"
