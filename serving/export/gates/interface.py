"""What every gate does, and how its limits are set on scans that it did not learn from."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from typing import ClassVar, Self

import numpy as np
import tensorflow as tf
from scipy.special import stdtrit

from data_tools.base.archives import Arrays
from data_tools.scan.grid import Grid

_HELD_OUT_PARTS = 10


@dataclass(frozen=True)
class Sample:
    """Training scans, as a gate's features."""

    features: np.ndarray
    """``[scans, features]``."""
    labels: np.ndarray
    """Each scan's group, as an index."""
    people: np.ndarray
    """Each scan's person, as any value that is equal for one person's scans."""

    def select(self, rows: np.ndarray) -> Self:
        return type(self)(self.features[rows], self.labels[rows], self.people[rows])

    def by_person(self) -> Self:
        """Keep each person's first scan, so that everyone counts once."""
        return self.select(np.unique(self.people, return_index=True)[1])


@dataclass(frozen=True)
class Gate(ABC):
    """A subclass's fields are arrays of aggregates, from which no patient can be recovered."""

    REASONS: ClassVar[tuple[str, ...]]
    """For each test, what is said of a scan that fails it."""

    limits: np.ndarray = field(kw_only=True, default_factory=lambda: np.ones(1, np.float32))
    """For each test, the largest ordinary distance."""

    @staticmethod
    @abstractmethod
    def features(volumes: tf.Tensor, grid: Grid) -> tf.Tensor:
        """Summarise scaled volumes ``[batch, x, y, z]`` as ``[batch, features]``."""

    @classmethod
    @abstractmethod
    def fit(cls, patients: Sample, others: Sample, grid: Grid) -> Self:
        """Learn from the scans of the classes, and from those that are none of them."""

    @abstractmethod
    def distances(self, features: tf.Tensor, classes: tf.Tensor) -> tf.Tensor:
        """Measure how far each scan is from its class, as ``[batch, tests]``."""

    def arrays(self) -> Arrays:
        return {each.name: getattr(self, each.name) for each in fields(self)}


def held_out_distances(patients: Sample, estimate: Callable[[Sample], Gate]) -> np.ndarray:
    """Measure one scan of each person by a gate that was estimated from other people."""
    people = patients.by_person()
    parts = np.argsort(np.argsort(people.labels, kind="stable")) % _HELD_OUT_PARTS
    distances = []
    for part in np.unique(parts):
        held_out = people.select(parts == part)
        gate = estimate(people.select(parts != part))
        distances.append(gate.distances(tf.constant(held_out.features), held_out.labels))
    return np.concatenate(distances)


def upper_limits(distances: np.ndarray, miss_rate: float) -> np.ndarray:
    """Find, for each column, the distance that this share of new scans will exceed.

    It is the larger of the observed quantile and a prediction limit, which small cohorts need.
    That limit is Student's, so it allows for how little a few people say about the tail.
    """
    median, quartile = np.quantile(distances, [0.5, 0.75], axis=0)
    deviation = np.maximum((quartile - median) / 0.6745, 0.1 * median)
    predicted = median + stdtrit(max(len(distances) // 2, 1), 1 - miss_rate) * deviation
    observed = np.quantile(distances, 1 - miss_rate, axis=0)
    return np.maximum(np.maximum(predicted, observed), 1e-3)
