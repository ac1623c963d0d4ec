"""comparison.json: how each method differs from the first, on the same scans."""

from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar

import numpy as np
import pandas as pd
from pydantic import Field

from data_tools.base.findings import refusal
from data_tools.base.progress import Progress
from data_tools.base.schema import Section, Stored
from data_tools.records.index import Index
from dpnn_tf.config import CONFIG_FILE, StudySettings, load_config, training_differences
from dpnn_tf.study import significance, statistics
from dpnn_tf.study.description import DESCRIPTION_FILE, StudyDescription, identity_of
from dpnn_tf.study.predictions import as_arrays, of_the_classes, read_predictions
from serving.export.versions import list_versions

COMPARISON_FILE = "comparison.json"


class Difference(Section):
    """A method's score minus the first method's."""

    value: float
    interval: statistics.Interval | None
    """95%, from resamples of people that both methods share."""
    p_value: float | None = None
    """Two-sided, and not adjusted for the number of tests."""


class Comparison(Stored):
    KIND: ClassVar[str] = "comparison"
    NEWEST_FORMAT: ClassVar[int] = 2

    format_version: int = 2
    methods: tuple[str, ...]
    """Each has a study in the folder of its name."""
    differences: dict[str, dict[str, Difference]]
    """By method, the first left out, and then by score."""
    auc_differences: dict[str, dict[str, Difference]] = Field(default_factory=dict)
    """By method, and then by class."""


def refuse_another_comparison(folder: Path, index: Index, design: StudySettings) -> None:
    """Refuse a folder that holds a comparison on other data or folds. Methods may join later."""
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
    """Compare each method with the first, on the scans that none of them refused."""
    tables = paired_predictions(folder, methods)
    if tables[0]["diagnosis"].nunique() < 2:
        return Comparison(methods=tuple(methods), differences={})
    people = tables[0]["person"].to_numpy(str)
    weights = statistics.bootstrap_weights(people)
    first, labels = as_arrays(tables[0], classes)
    of_first = _resampled(first, labels, weights)
    present = [classes[label] for label in np.unique(labels)]
    differences, of_aucs = {}, {}
    for method, table in zip(methods[1:], tables[1:], strict=True):
        other, _ = as_arrays(table, classes)
        gaps = _resampled(other, labels, weights) - of_first
        p_values = _p_values(first, other, labels, people)
        found = list(map(_difference, gaps, p_values))
        overall, of_classes = found[: len(statistics.SCORES)], found[len(statistics.SCORES) :]
        differences[method] = dict(zip(statistics.SCORES, overall, strict=True))
        of_aucs[method] = dict(zip(present, of_classes, strict=True))
    return Comparison(methods=tuple(methods), differences=differences, auc_differences=of_aucs)


def open_comparison(folder: Path) -> Comparison:
    """Read a folder's comparison. One of format 1 has no tests, so it is computed again."""
    comparison = Comparison.read(folder / COMPARISON_FILE)
    if comparison.format_version > 1:
        return comparison
    first = StudyDescription.read(folder / comparison.methods[0] / DESCRIPTION_FILE)
    return compare_studies(folder, comparison.methods, first.classes)


def exported_methods(folder: Path, progress: Progress) -> list[str]:
    """List a comparison's methods that have a model, and name the others."""
    methods = Comparison.read(folder / COMPARISON_FILE).methods
    exported = [method for method in methods if list_versions(folder / method / "model")]
    if not exported:
        remedy = "Give the --out of a `dpnn compare` that includes a method such as default."
        raise refusal(folder, "No method of this comparison has a model.", remedy)
    if passed_over := [method for method in methods if method not in exported]:
        progress.say(f"Not evaluated, for want of a model: {', '.join(passed_over)}.")
    return exported


def paired_predictions(folder: Path, methods: Sequence[str]) -> list[pd.DataFrame]:
    """Read each method's predictions of the same scans of the classes, in the same order."""
    tables = [of_the_classes(read_predictions(folder / method)) for method in methods]
    listed = [table[["subject", "path", "diagnosis"]].to_numpy().tolist() for table in tables]
    for method, scans in zip(methods, listed, strict=True):
        if scans != listed[0]:
            problem = f"Its predictions are not of the same scans and labels as {methods[0]}'s."
            raise refusal(folder / method, problem, "Compare them again in a new folder.")
    usable = np.all([table["status"] != "refused" for table in tables], axis=0)
    return [table[usable] for table in tables]


def _resampled(probabilities: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Give a row for each overall score, and then for the AUC of each class that occurs."""
    areas = [statistics.auc(probabilities[:, c], labels == c, weights) for c in np.unique(labels)]
    accuracy = statistics.accuracy(probabilities, labels, weights)
    balanced = statistics.balanced_accuracy(probabilities, labels, weights)
    return np.array([accuracy, balanced, np.mean(areas, axis=0), *areas])


def _p_values(
    first: np.ndarray, other: np.ndarray, labels: np.ndarray, people: np.ndarray
) -> list[float | None]:
    """Test each row of `_resampled`."""
    gains = (other.argmax(axis=1) == labels).astype(int) - (first.argmax(axis=1) == labels)
    present = list(np.unique(labels))
    return [
        significance.mcnemar_test(gains, people),
        significance.permutation_test(gains / np.bincount(labels)[labels], people),
        significance.delong_test(first, other, labels, people, present),
        *(significance.delong_test(first, other, labels, people, [label]) for label in present),
    ]


def _difference(gaps: np.ndarray, p_value: float | None) -> Difference:
    _, interval = statistics.estimate(gaps)
    return Difference(value=gaps[0], interval=interval, p_value=p_value)
