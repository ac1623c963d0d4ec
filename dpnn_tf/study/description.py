"""study.json: what a study was made from, so that nothing else resumes or overwrites it."""

import hashlib
import json
from collections.abc import Set
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

from pydantic import model_validator

from data_tools.base.findings import refusal
from data_tools.base.output import write_text
from data_tools.base.schema import Section, Stored
from data_tools.records.index import Index
from data_tools.scan.grid import Grid
from data_tools.scan.settings import Intensity, Modality
from dpnn_tf.config import CONFIG_FILE, Config, load_config, training_differences
from dpnn_tf.methods.table import Plan
from dpnn_tf.study.context import StudyContext
from dpnn_tf.study.maps import MAPS_FILE
from dpnn_tf.study.metrics import METRICS_FILE
from dpnn_tf.study.predictions import PREDICTIONS_FILE

DESCRIPTION_FILE = "study.json"
HISTORY_FILE = "history.csv"
REPORT_FILE = "report.html"
RESULT_NAMES = (DESCRIPTION_FILE, PREDICTIONS_FILE, METRICS_FILE, MAPS_FILE, REPORT_FILE)

_PREPROCESSING_OF_FORMAT_1 = {"modality", "grid", "intensity", "template", "centred"}
_SCAN_OF_FORMAT_1 = {"subject", "path", "diagnosis", "site", "fold"}
_NOT_TRAINED_ON = {"shard", "offset", "length", "covariates"}


class StudyDescription(Stored):
    KIND: ClassVar[str] = "study"
    NEWEST_FORMAT: ClassVar[int] = 2

    format_version: int = 2
    kind: Literal["cross_validation", "evaluation"]
    method: str
    """A recipe's or a baseline's name."""
    baseline: str | None = None
    """The baseline that was trained, in place of the config's network."""
    method_text: str | None = None
    """The method's paragraph, as the release that trained it wrote it. Format 1 has none."""
    classes: tuple[str, ...]
    simulated: bool
    """Whether the training data, or an evaluated cohort, was simulated."""
    modality: Modality
    grid: Grid
    intensity: Intensity
    unlabelled_scans: int = 0
    data_sha256: str | None = None
    details_sha256: str | None = None
    """Of what the sheet gives to the report alone. A change in that needs no training."""
    subjects: tuple[str, ...] = ()
    """Everyone whose scan was trained or pretrained on. This stays in the run, not the export."""
    voxels_sha256: tuple[str, ...] = ()
    seconds: float | None = None
    min_confidence: float | None = None
    attainable_error: float | None = None
    """The lowest error rate among answered scans that the cohort can show."""
    equal_prior: bool = False
    """Whether the probabilities were calibrated to equally common classes."""
    overlap_checked: bool | None = None
    """For an evaluation: whether the cohort was compared with the training data."""
    exact_copies_only: bool = False
    """Whether that comparison was without fingerprints, so that it could miss a rescaled copy."""
    context: StudyContext | None = None
    """None in format 1."""

    @model_validator(mode="before")
    @classmethod
    def _migrate(cls, keys: dict[str, Any]) -> dict[str, Any]:
        """Fill in ``baseline`` for format 1, which told its two baselines by their names alone."""
        if "baseline" not in keys and keys.get("method") in ("tensor-svm", "ssm-pca"):
            return keys | {"baseline": keys["method"]}
        return keys

    @classmethod
    def of_cross_validation(cls, index: Index, plan: Plan) -> Self:
        scans = index.labelled + index.pretraining_pool
        return cls(
            kind="cross_validation",
            method=plan.config.name,
            baseline=plan.baseline,
            classes=index.classes,
            simulated=index.simulated,
            **index.preprocessing.model_dump(include={"modality", "grid", "intensity"}),
            unlabelled_scans=len(scans) - len(index.labelled),
            data_sha256=identity_of(index),
            details_sha256=_details_sha256(index),
            context=StudyContext.of_prepared(index, plan.config.study.subgroups),
            subjects=tuple(dict.fromkeys(scan.subject for scan in scans)),
            voxels_sha256=tuple(scan.voxels_sha256 for scan in scans),
        )


def identity_of(index: Index) -> str:
    """Hash the scans, labels and preprocessing, wherever the records lie."""
    identity = hashlib.sha256(_as_hashed(index.preprocessing, _PREPROCESSING_OF_FORMAT_1))
    for scan in index.cohort + index.pretraining_pool:
        identity.update(_as_hashed(scan, _SCAN_OF_FORMAT_1, without=_NOT_TRAINED_ON))
    return identity.hexdigest()


def _details_sha256(index: Index) -> str | None:
    """Hash the covariates, and which rows and columns were left out. Format 1 has none."""
    if index.flow is None:
        return None
    covariates = [scan.covariates for scan in index.cohort]
    details = [covariates, index.flow.model_dump(), index.unused_columns]
    return hashlib.sha256(json.dumps(details).encode()).hexdigest()


def _as_hashed(section: Section, always: Set[str], without: Set[str] = frozenset()) -> bytes:
    """Serialise a section without later fields that are at their defaults, so old hashes hold."""
    stated = set(section.model_dump(exclude_defaults=True))
    return section.model_dump_json(include=(stated | always) - without).encode()


def begin_or_resume(folder: Path, description: StudyDescription, config: Config) -> None:
    """Write the description and the config, or check that the ones already there train alike.

    If only what is reported has changed, the folds stand and the study is marked as unfinished.
    """
    if not (folder / DESCRIPTION_FILE).exists():
        write_text(folder / CONFIG_FILE, config.to_yaml())
        description.write(folder / DESCRIPTION_FILE)
        return
    remedy = "For a new run, choose another --out."
    earlier = StudyDescription.read(folder / DESCRIPTION_FILE)
    if earlier.data_sha256 != description.data_sha256:
        raise refusal(folder, "This folder holds a run on other scans or labels.", remedy)
    if earlier.baseline != description.baseline:
        raise refusal(folder, "This folder holds a run of another method.", remedy)
    stored = load_config(folder / CONFIG_FILE)
    if changed := training_differences(stored, config):
        problem = f"This folder holds a run with another config: {', '.join(changed)}."
        raise refusal(folder, problem, f"To resume it, give those again. {remedy}")
    if stored != config or earlier.details_sha256 != description.details_sha256:
        (folder / METRICS_FILE).unlink(missing_ok=True)
        write_text(folder / CONFIG_FILE, config.to_yaml())
