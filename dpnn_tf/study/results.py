"""A finished study, read back from its folder."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import pandas as pd

from dpnn_tf.study.description import DESCRIPTION_FILE, StudyDescription
from dpnn_tf.study.metrics import METRICS_FILE, Metrics
from dpnn_tf.study.predictions import read_predictions


@dataclass(frozen=True)
class Study:
    folder: Path
    description: StudyDescription = field(repr=False)
    metrics: Metrics
    predictions: pd.DataFrame = field(repr=False)

    @classmethod
    def open(cls, folder: Path) -> Self:
        description = StudyDescription.read(folder / DESCRIPTION_FILE)
        return cls(
            folder, description, Metrics.read(folder / METRICS_FILE), read_predictions(folder)
        )
