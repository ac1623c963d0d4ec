"""comparison.json: how each method differs from the first, on the same scans and folds."""

from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar

import numpy as np

from data_tools.base.findings import refusal
from data_tools.base.schema import Section, Stored
from data_tools.records.index import Index
from dpnn_tf.config import CONFIG_FILE, StudySettings, load_config, training_differences
from dpnn_tf.study import statistics
from dpnn_tf.study.description import DESCRIPTION_FILE, StudyDescription, identity_of
from dpnn_tf.study.predictions import as_arrays, of_the_classes, read_predictions

COMPARISON_FILE = "comparison.json"


class Difference(Section):
    """A method's score minus the first method's."""

    value: float
    interval: statistics.Interval | None
    """95%, from resamples of subjects that both methods share."""


class Comparison(Stored):
    KIND: ClassVar[str] = "comparison"

    methods: tuple[str, ...]
    """Each has a study in the folder of its name."""
    differences: dict[str, dict[str, Difference]]
    """By method, the first left out, and then by score."""


def refuse_another_comparison(folder: Path, index: Index, design: StudySettings) -> None:
    """Methods may join a comparison later, but only on its data and its folds."""
    if not (folder / COMPARISON_FILE).exists():
        return
    first = folder / Comparison.read(folder / COMPARISON_FILE).methods[0]
    if not first.exists():
        return
    remedy = "For a new comparison, choose another --out."
    if StudyDescription.read(first / DESCRIPTION_FILE).data_sha256 != identity_of(index):
        raise refusal(folder, "This folder holds a comparison on other scans or labels.", remedy)
    if changed := training_differences(load_config(first / CONFIG_FILE).study, design):
        keys = ", ".join(f"study.{change}" for change in changed)
        raise refusal(
            folder, f"This folder holds a comparison with another config: {keys}.", remedy
        )


def compare_studies(folder: Path, methods: Sequence[str], classes: Sequence[str]) -> Comparison:
    tables = [of_the_classes(read_predictions(folder / method)) for method in methods]
    resamples = statistics.resample_subjects(tables[0]["subject"].tolist())
    weights = np.vstack([np.ones(len(tables[0])), resamples])
    differences: dict[str, dict[str, Difference]] = {method: {} for method in methods[1:]}
    for name, score in statistics.SCORES.items():
        first, *others = (score(*as_arrays(table, classes), weights) for table in tables)
        for method, scores in zip(methods[1:], others, strict=True):
            gap = scores - first
            interval = statistics.percentile_interval(gap[1:])
            differences[method][name] = Difference(value=gap[0], interval=interval)
    return Comparison(methods=tuple(methods), differences=differences)
