"""What an export keeps of its training cohort besides the weights: aggregates only."""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np

from data_tools.base.archives import load_arrays, save_arrays
from data_tools.base.privacy import MIN_SUBJECTS_PER_VOXEL
from data_tools.scan.grid import Grid
from data_tools.scan.settings import Modality
from serving.export.decision import GATES
from serving.export.gates.interface import Gate

_POOLED_PEOPLE = 10
"""A class's covariance of logits is shrunk towards the pooled one, as if by this many people."""


@dataclass(frozen=True)
class CohortStatistics:
    mean: np.ndarray
    """``[x, y, z]``, every person counting once; the baseline of attribution."""
    peak_range: np.ndarray
    """The least and the greatest of the non-empty scans' largest absolute values."""
    class_means: np.ndarray
    """``[classes, x, y, z]``, for adaptation; empty for generic data. A class that is too small to
    be shared has the cohort's mean."""
    healthy_mean: np.ndarray
    """``[x, y, z]`` of the cohort's healthy controls; empty if it had too few."""
    logit_means: np.ndarray
    """``[classes, classes]``: each class's mean held-out logits, centred on zero."""
    logit_covariances: np.ndarray
    """``[classes, classes, classes]``."""


def mean_scan(volumes: Iterable[np.ndarray], people: np.ndarray, grid: Grid) -> np.ndarray:
    """Average volumes, every person counting once. Where too few are non-zero, so is the mean."""
    _, person_of, scans_of = np.unique(people, return_inverse=True, return_counts=True)
    weights = (1 / scans_of[person_of]).astype(np.float32)
    total, occupancy = np.zeros((2, *grid.shape), np.float32)
    for weight, volume in zip(weights, volumes, strict=True):
        total += weight * volume
        occupancy += weight * (volume != 0)
    is_shared = occupancy > MIN_SUBJECTS_PER_VOXEL - 0.01
    return np.where(is_shared, total / len(scans_of), np.float32(0))


def logit_distributions(logits: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give each class's mean and covariance of held-out logits ``[scans, classes]``."""
    centred = logits - logits.mean(axis=1, keepdims=True)
    groups = [centred[labels == label] for label in range(logits.shape[1])]
    means = np.array([group.mean(axis=0) for group in groups])
    scatters = [
        (group - mean).T @ (group - mean) for group, mean in zip(groups, means, strict=True)
    ]
    pooled = np.sum(scatters, axis=0) / len(logits)
    covariances = [
        (scatter + _POOLED_PEOPLE * pooled) / (len(group) + _POOLED_PEOPLE)
        for scatter, group in zip(scatters, groups, strict=True)
    ]
    return means, np.array(covariances)


def save_statistics(path: Path, statistics: CohortStatistics, gate: Gate) -> None:
    cohort = {each.name: getattr(statistics, each.name) for each in fields(statistics)}
    save_arrays(path, {"cohort": cohort, "gate": gate.arrays()})


def load_statistics(path: Path, modality: Modality) -> tuple[CohortStatistics, Gate]:
    saved = load_arrays(path)
    return CohortStatistics(**saved["cohort"]), GATES[modality](**saved["gate"])
