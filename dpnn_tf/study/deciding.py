"""Fitting the decision rule to a cohort: to a fold's training scans, or to all for the export."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from data_tools.base.parallel import ordered_map
from data_tools.records.index import PreparedData, ScanEntry
from dpnn_tf.training.scans import class_indices
from serving.export.decision import GATES, DecisionRule
from serving.export.gates.interface import Sample
from serving.export.threshold import Threshold


class RuleFitter:
    """Fits decision rules to parts of a cohort, whose scans it reads only once."""

    def __init__(self, data: PreparedData, target_error: float) -> None:
        index = self._index = data.index
        self._target_error = target_error
        self._gate, grid = GATES[index.preprocessing.modality], index.preprocessing.grid
        summarise = tf.function(
            lambda volume: self._gate.features(volume[None], grid)[0],
            [tf.TensorSpec(grid.shape)],
            autograph=False,
        ).get_concrete_function()

        def features_of(scan: ScanEntry) -> np.ndarray:
            return summarise(tf.constant(data.read(scan).volume)).numpy()

        self._features = np.array(list(ordered_map(features_of, index.cohort)))
        self._row_of = {scan: row for row, scan in enumerate(index.cohort)}

    def features(self, scans: Sequence[ScanEntry]) -> np.ndarray:
        return self._features[[self._row_of[scan] for scan in scans]]

    def fit(
        self,
        training: Sequence[ScanEntry],
        others: Sequence[ScanEntry],
        held_out: Sequence[ScanEntry],
        probabilities: np.ndarray,
    ) -> DecisionRule:
        """Fit the gate to the training scans, and the threshold to held-out ``probabilities``."""
        classes = self._index.classes
        other_groups = sorted({str(scan.diagnosis) for scan in others})
        gate = self._gate.fit(
            self._sample(training, classes),
            self._sample(others, other_groups),
            self._index.preprocessing.grid,
        )
        labels, people = class_indices(held_out, classes), people_of(held_out)
        threshold = Threshold.fit(probabilities, labels, people, self._target_error)
        return DecisionRule(classes, gate, threshold)

    def _sample(self, scans: Sequence[ScanEntry], groups: Sequence[str]) -> Sample:
        return Sample(self.features(scans), class_indices(scans, groups), people_of(scans))


def people_of(scans: Sequence[ScanEntry]) -> np.ndarray:
    return np.array([scan.person for scan in scans], str)
