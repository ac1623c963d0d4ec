"""The one rule from a scan's probabilities to its status, in cross-validation and in the export."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import tensorflow as tf

from data_tools.scan.settings import Modality
from serving.export.gates.interface import Gate
from serving.export.gates.regions import RegionalGate
from serving.export.gates.voxels import VoxelGate
from serving.export.threshold import Threshold

GATES: dict[Modality, type[Gate]] = {"fdg": RegionalGate, "generic": VoxelGate}


@dataclass(frozen=True)
class DecisionRule:
    """A scan is answered if it is like its likeliest class, and that class is likely enough."""

    classes: Sequence[str]
    gate: Gate
    threshold: Threshold

    def decide(self, probabilities: tf.Tensor, features: tf.Tensor) -> dict[str, tf.Tensor]:
        """Give each scan's ``predicted``, ``status``, ``reason`` and ``unlikeness``.

        ``probabilities`` is float32 ``[batch, classes]``, and ``features`` are the gate's.
        """
        predicted = tf.argmax(probabilities, axis=1)
        unlikeness = self.gate.distances(features, predicted) / self.gate.limits
        confident = tf.reduce_max(probabilities, axis=1) >= np.float32(self.threshold.confidence)
        # Each test is for the good case, so that a NaN fails it. The first to fail is reported.
        reason = tf.where(confident & self.threshold.answers, "", self.threshold.reason)
        for test, otherwise in reversed(list(enumerate(self.gate.REASONS))):
            reason = tf.where(unlikeness[:, test] <= 1, reason, otherwise)
        return {
            "predicted": tf.gather(list(self.classes), predicted),
            "status": tf.where(reason == "", "ok", "indeterminate"),
            "reason": reason,
            "unlikeness": tf.reduce_max(unlikeness, axis=1),
        }
