"""The sets of prepared scans that training is given."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from data_tools.records.index import ScanEntry

MOST_UNLABELLED = 400
"""How people vary is learnt from the training scans and at most this many unlabelled ones."""

Scans = tuple[ScanEntry, ...]

History = dict[str, list[dict[str, float]]]
"""By job, one row of measures per epoch."""


@dataclass(frozen=True)
class PretrainingScans:
    name: str
    training: Scans
    validation: Scans


def sample(scans: Sequence[ScanEntry], most: int, rng: np.random.Generator) -> list[ScanEntry]:
    """Draw up to ``most`` of the scans, in random order."""
    return [scans[at] for at in rng.permutation(len(scans))[:most]]


def class_indices(scans: Sequence[ScanEntry], classes: Sequence[str]) -> np.ndarray:
    """Give the position in ``classes`` of each scan's diagnosis."""
    return np.array([classes.index(str(scan.diagnosis)) for scan in scans], int)
