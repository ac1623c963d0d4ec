"""maps.npz: projections and attributions, per class and for the misclassified scans."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import numpy as np

from data_tools.base.archives import Arrays, load_arrays, save_arrays

MAPS_FILE = "maps.npz"
MOST_MISTAKES = 40
"""Only the most confident mistakes keep their maps."""


@dataclass
class StudyMaps:
    """Volumes are ``[x, y, z]`` on the study's grid, and projections ``[y, z, maps]``."""

    classes: dict[int, Arrays] = field(default_factory=dict)
    """By class index, means over the class's scans: ``volume``, ``projection`` and, over those
    that were classified correctly if there are any, ``attribution``."""
    mistakes: dict[int, Arrays] = field(default_factory=dict)
    """The same three by row of predictions.csv; the attribution is for the predicted class."""

    def save(self, folder: Path) -> None:
        groups = {f"class-{at}": arrays for at, arrays in self.classes.items()}
        groups |= {f"row-{at}": arrays for at, arrays in self.mistakes.items()}
        save_arrays(folder / MAPS_FILE, groups)

    @classmethod
    def load(cls, folder: Path) -> Self:
        """Empty for a method that has no projections."""
        groups = load_arrays(folder / MAPS_FILE) if (folder / MAPS_FILE).exists() else {}
        maps = cls()
        for name, arrays in groups.items():
            kind, _, at = name.partition("-")
            (maps.classes if kind == "class" else maps.mistakes)[int(at)] = arrays
        return maps


class MapCollector:
    """Takes scans one at a time, in memory that does not grow with their number."""

    ARRAYS = ("volume", "projection", "attribution")

    def __init__(self) -> None:
        self._sums: dict[tuple[int, str], tuple[np.ndarray, int]] = {}
        self._mistakes: list[tuple[float, int, Arrays]] = []

    def add(self, row: int, label: int, probabilities: Sequence[float], arrays: Arrays) -> None:
        right = np.argmax(probabilities) == label
        for name, array in arrays.items():
            if right or name != "attribution":
                total, count = self._sums.get((label, name), (np.zeros_like(array), 0))
                self._sums[label, name] = total + array, count + 1
        if not right:
            self._mistakes.append((-max(probabilities), row, arrays))
            self._mistakes.sort(key=lambda mistake: mistake[:2])
            del self._mistakes[MOST_MISTAKES:]

    def maps(self) -> StudyMaps:
        maps = StudyMaps(mistakes={row: arrays for _, row, arrays in self._mistakes})
        for (label, name), (total, count) in sorted(self._sums.items(), key=lambda item: item[0]):
            maps.classes.setdefault(label, {})[name] = total / count
        return maps
