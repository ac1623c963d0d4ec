"""What every method, network or baseline, gives for one fold."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol, Self

import numpy as np

from dpnn_tf.archives import Arrays, load_arrays, save_arrays
from dpnn_tf.study.splits import Fold

History = dict[str, list[dict[str, float]]]
"""By job, one row of measures per epoch."""


@dataclass(frozen=True)
class FoldResult:
    test_logits: np.ndarray
    """``[test scans, classes]``, not calibrated."""
    inner_logits: np.ndarray
    """The same for training scans, each from a model that did not learn from it."""
    inner_labels: np.ndarray
    weights: Arrays = field(default_factory=dict)
    history: History = field(default_factory=dict)
    seconds: float = 0.0

    def save(self, path: Path) -> None:
        scores = {
            "test_logits": self.test_logits,
            "inner_logits": self.inner_logits,
            "inner_labels": self.inner_labels,
        }
        notes = np.array(json.dumps({"history": self.history, "seconds": self.seconds}).encode())
        save_arrays(path, {"scores": scores, "weights": self.weights, "notes": {"json": notes}})

    @classmethod
    def load(cls, path: Path) -> Self:
        saved = load_arrays(path)
        notes = json.loads(saved["notes"]["json"].item())
        return cls(**{**saved["scores"], **notes}, weights=saved.get("weights", {}))


class Method(Protocol):
    def fit(self, fold: Fold) -> FoldResult: ...
