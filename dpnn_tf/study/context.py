"""What a study's report needs beyond its predictions, noted while the study is made."""

import platform
from collections import Counter
from collections.abc import Iterable, Mapping
from importlib.metadata import version
from typing import Literal, Self

from data_tools.base.findings import refusal
from data_tools.base.schema import Section
from data_tools.cohort import Cohort
from data_tools.cohort.headings import heading_key
from data_tools.cohort.listing import Covariates
from data_tools.records.index import Flow, Index
from data_tools.scan.quality.checks import EXPECTED
from data_tools.scan.settings import Preprocessing
from dpnn_tf.study.predictions import covariate_column
from serving.card import ModelCard

Cuts = Mapping[str, tuple[float, ...]]
"""By covariate, the values at which it is cut into subgroups."""

_LIBRARIES = ("dpnn-tf", "tensorflow", "keras", "scikit-learn", "scipy", "numpy", "nibabel")


class StudyContext(Section):
    """The flow, the processing and the software of a study. It names no patient, file or date."""

    flow: Flow | None
    """For an evaluation it has only the sheet's faults. None for data of format 1."""
    unused_columns: tuple[str, ...]
    cuts: dict[str, tuple[float, ...]]
    """``study.subgroups``, by column of predictions.csv."""
    template: Literal["built-in", "cohort", "user"]
    all_registered: bool
    """Data of format 1 left the FDG scans that were near MNI space unregistered."""
    masks_brain: bool
    quality_limits: dict[str, tuple[float | None, float | None]]
    """The least and the most of each score in an FDG scan that passes without a word."""
    versions: dict[str, str]
    adapted_on: int = 0
    """How many people's scans `dpnn adapt` had fitted an evaluated model to."""

    @classmethod
    def of_prepared(cls, index: Index, cuts: Cuts) -> Self:
        return cls(
            flow=index.flow,
            unused_columns=index.unused_columns,
            cuts=_by_column(cuts, (scan.covariates for scan in index.cohort)),
            all_registered=index.format_version > 1,
            **_processing(index.preprocessing),
        )

    @classmethod
    def of_outside(cls, cohort: Cohort, card: ModelCard, cuts: Cuts) -> Self:
        faults = ["faulty row" if r.file else "row and scan not matched" for r in cohort.refused]
        return cls(
            flow=Flow(rows=len(cohort.scans) + len(faults), left_out=Counter(faults)),
            unused_columns=cohort.unused_columns,
            cuts=_by_column(cuts, (scan.covariates for scan in cohort.scans)),
            all_registered=True,
            adapted_on=card.adaptation.people if card.adaptation else 0,
            **_processing(card.preprocessing),
        )


def _processing(preprocessing: Preprocessing) -> dict:
    versions = {name: version(name) for name in _LIBRARIES}
    return {
        "template": preprocessing.template.origin if preprocessing.template else "built-in",
        "masks_brain": preprocessing.masks_brain,
        "quality_limits": EXPECTED,
        "versions": versions | {"Python": platform.python_version()},
    }


def _by_column(cuts: Cuts, covariates: Iterable[Covariates]) -> dict[str, tuple[float, ...]]:
    """Find the column that each key means, and refuse a key that means no column of numbers."""
    numeric = {
        heading_key(heading): heading
        for of_scan in covariates
        for heading, value in of_scan.items()
        if not isinstance(value, str)
    }
    by_column = {}
    for name, values in cuts.items():
        if heading_key(name) not in numeric:
            raise refusal(
                f"config key study.subgroups.{name}",
                "No covariate of numbers has this name. "
                f"The cohort has {', '.join(numeric.values()) or 'none'}.",
                "Name one of those, or read a further column with data.covariates.",
            )
        by_column[covariate_column(numeric[heading_key(name)])] = tuple(sorted(set(values)))
    return by_column
