"""What every method, network or baseline, is given for one fold, and what it gives back."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import numpy as np

from data_tools.base.archives import Arrays, load_arrays, save_arrays
from data_tools.base.schema import Section
from dpnn_tf.config import Config, training_differences
from dpnn_tf.methods.calibration import fit_temperature
from dpnn_tf.training.scans import History, PretrainingScans, Scans


@dataclass(frozen=True)
class Fold:
    name: str
    """``fold-1`` and so on; safe in a path."""
    label: str
    """What predictions.csv calls it: its number, the sheet's own label or the site."""
    training: Scans
    test: Scans
    """Those of the classes, and then any of other diagnoses or of none."""
    inner: tuple[tuple[Scans, Scans], ...]
    """Splits of ``training`` into training and validation scans."""
    pretraining: PretrainingScans
    others: Scans = ()
    """The scans of other diagnoses that the fold may learn from."""

    @property
    def validation(self) -> Scans:
        """The inner splits' validation scans, in the order of `FoldResult.inner_logits`."""
        return tuple(scan for _, part in self.inner for scan in part)


class Origin(Section):
    """What a fold was made from, since its file may be copied in from another machine."""

    fold: str
    data_sha256: str
    config: Config

    def trains_like(self, other: Self) -> bool:
        """Tell whether both give the same fold, whatever is reported of it."""
        same_scans = (self.fold, self.data_sha256) == (other.fold, other.data_sha256)
        return same_scans and not training_differences(self.config, other.config)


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
    temperature: float = 1.0
    """The divisor that calibrates the logits."""
    origin: Origin | None = None
    """Format 1 allows it to be missing."""

    def save(self, path: Path) -> None:
        scores = {
            "test_logits": self.test_logits,
            "inner_logits": self.inner_logits,
            "inner_labels": self.inner_labels,
        }
        notes = {"history": self.history, "seconds": self.seconds, "temperature": self.temperature}
        texts = {"json": np.array(json.dumps(notes).encode())}
        if self.origin:
            texts["origin"] = np.array(self.origin.model_dump_json().encode())
        save_arrays(path, {"scores": scores, "weights": self.weights, "notes": texts})

    @classmethod
    def load(cls, path: Path) -> Self:
        saved = load_arrays(path)
        notes = json.loads(saved["notes"]["json"].item())
        if "temperature" not in notes:  # Format 1 fitted it anew, weighting no class.
            scores = saved["scores"]
            notes["temperature"] = fit_temperature(scores["inner_logits"], scores["inner_labels"])
        if "origin" in saved["notes"]:
            notes["origin"] = Origin.model_validate_json(saved["notes"]["origin"].item())
        return cls(**{**saved["scores"], **notes}, weights=saved.get("weights", {}))
