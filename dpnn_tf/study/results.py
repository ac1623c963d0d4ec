"""A finished study, read back from its folder."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import pandas as pd

from dpnn_tf.study.metrics import METRICS_FILE, Metrics
from dpnn_tf.study.predictions import read_predictions
from dpnn_tf.study.record import RECORD_FILE, StudyRecord


@dataclass(frozen=True)
class Study:
    folder: Path
    record: StudyRecord = field(repr=False)
    metrics: Metrics
    predictions: pd.DataFrame = field(repr=False)

    @classmethod
    def open(cls, folder: Path) -> Self:
        record = StudyRecord.read(folder / RECORD_FILE)
        return cls(folder, record, Metrics.read(folder / METRICS_FILE), read_predictions(folder))
