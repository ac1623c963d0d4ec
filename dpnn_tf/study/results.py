"""A finished study, read back from its folder."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Self

import pandas as pd

from data_tools.base.parallel import one_blas_thread
from dpnn_tf.study.confounding import Confounding, check_confounding
from dpnn_tf.study.description import DESCRIPTION_FILE, StudyDescription
from dpnn_tf.study.metrics import METRICS_FILE, Metrics, compute_metrics
from dpnn_tf.study.predictions import as_arrays, not_refused, of_the_classes, read_predictions
from dpnn_tf.study.reliability import CalibrationPoint, calibration_points
from dpnn_tf.study.subgroups import Subgroup, score_subgroups


@dataclass(frozen=True)
class Study:
    """The results of `train`, of `evaluate`, or of one method of `compare`.

    Attributes
    ----------
    folder : Path
    description : StudyDescription
        What study.json holds.
    metrics : Metrics
        What metrics.json holds.
    predictions : DataFrame
        A row for each scan, with its covariates.
    """

    folder: Path
    description: StudyDescription = field(repr=False)
    metrics: Metrics
    predictions: pd.DataFrame = field(repr=False)

    @classmethod
    def open(cls, folder: Path) -> Self:
        """Read a study. Format 1 lacks some scores, so its predictions are scored again."""
        description = StudyDescription.read(folder / DESCRIPTION_FILE)
        metrics, predictions = Metrics.read(folder / METRICS_FILE), read_predictions(folder)
        if metrics.format_version == 1:
            metrics = compute_metrics(predictions, description.classes)
        return cls(folder, description, metrics, predictions)

    @property
    def is_evaluation(self) -> bool:
        return self.description.kind == "evaluation"

    @cached_property
    def scored(self) -> pd.DataFrame:
        """The predictions that the scores are of: those of the classes, less the refused."""
        return not_refused(of_the_classes(self.predictions))

    @cached_property
    def confounding(self) -> Confounding | None:
        """How well age, sex and site alone give the diagnosis. None if that cannot be asked."""
        with one_blas_thread():
            return check_confounding(self.scored, self.description.classes)

    @cached_property
    def subgroups(self) -> list[Subgroup]:
        """The scores by covariate, by site, and of first scans alone."""
        context = self.description.context
        cuts = context.cuts if context else {}
        with one_blas_thread():
            return score_subgroups(self.scored, self.description.classes, cuts)

    @cached_property
    def calibration(self) -> list[CalibrationPoint]:
        """Accuracy against top probability, under the prior that the model claims."""
        arrays = as_arrays(self.scored, self.description.classes)
        people = self.scored["person"].to_numpy(str)
        return calibration_points(*arrays, people, self.description.equal_prior)

    @property
    def calibration_error(self) -> float | None:
        """The expected calibration error, under the prior that the model claims."""
        if self.description.equal_prior:
            return self.metrics.balanced_calibration_error
        return self.metrics.expected_calibration_error
