"""maps.npz: projections and attributions, per class and for the misclassified scans."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import numpy as np

from data_tools.base.archives import Arrays, load_arrays, save_arrays
from data_tools.base.parallel import ordered_map

MAPS_FILE = "maps.npz"
MOST_MISTAKES = 40
"""Only the most confident mistakes keep their maps."""


@dataclass
class StudyMaps:
    """Volumes are ``[x, y, z]`` on the study's grid, and projections ``[y, z, maps]``."""

    classes: dict[int, Arrays] = field(default_factory=dict)
    """By class index: the class's mean ``volume`` and its ``projection``, and the ``attribution``
    of the mean of those scans that were classified correctly, if there are any. From format 2,
    ``nonzero`` counts the class's scans in which each voxel is not zero."""
    mistakes: dict[int, Arrays] = field(default_factory=dict)
    """The same three by row of predictions.csv; the attribution is for the predicted class."""

    def save(self, folder: Path) -> None:
        groups = {f"class-{at}": arrays for at, arrays in self.classes.items()}
        groups |= {f"row-{at}": arrays for at, arrays in self.mistakes.items()}
        save_arrays(folder / MAPS_FILE, groups)

    @classmethod
    def load(cls, folder: Path) -> Self:
        """Read a study's maps. They are empty if it saved none."""
        groups = load_arrays(folder / MAPS_FILE) if (folder / MAPS_FILE).exists() else {}
        maps = cls()
        for name, arrays in groups.items():
            kind, _, at = name.partition("-")
            (maps.classes if kind == "class" else maps.mistakes)[int(at)] = arrays
        return maps


Explain = Callable[[np.ndarray, int | None, int | None], Arrays]
"""From a volume, a class, and the volume's row unless it is a mean, to the ``attribution`` for that
class and any ``projection``. Without a class, only the projection is wanted. Either may be missing
for a mean, which a model need not accept."""


class MapCollector:
    """Takes scans one at a time, in memory that does not grow with their number.

    Only the classes' means and the mistakes are explained, since explaining every scan would take
    ten times as long as classifying it.
    """

    def __init__(self) -> None:
        self._sums: dict[tuple[int, bool], np.ndarray] = {}
        self._counts: Counter[tuple[int, bool]] = Counter()
        self._nonzero: dict[int, np.ndarray] = {}
        self._mistakes: list[tuple[float, int, int, np.ndarray]] = []

    def add(self, row: int, label: int, probabilities: Sequence[float], volume: np.ndarray) -> None:
        predicted = int(np.argmax(probabilities))
        group = label, predicted == label
        self._sums[group] = self._sums.get(group, 0) + volume
        self._counts[group] += 1
        self._nonzero[label] = self._nonzero.get(label, np.int32(0)) + (volume != 0)
        if predicted != label:
            self._mistakes.append((-max(probabilities), row, predicted, volume))
            self._mistakes.sort(key=lambda mistake: mistake[:2])
            del self._mistakes[MOST_MISTAKES:]

    def maps(self, explain: Explain) -> StudyMaps:
        def of_class(label: int) -> tuple[int, Arrays]:
            mean = self._mean([(label, True), (label, False)])
            arrays = {"volume": mean, "nonzero": self._nonzero[label]}
            of_all = explain(mean, None, None)
            if "projection" in of_all:
                arrays["projection"] = of_all["projection"]
            if self._counts[label, True]:
                of_correct = explain(self._mean([(label, True)]), label, None)
                if "attribution" in of_correct:
                    arrays["attribution"] = of_correct["attribution"]
            return label, arrays

        def of_mistake(mistake: tuple[float, int, int, np.ndarray]) -> tuple[int, Arrays]:
            _, row, predicted, volume = mistake
            return row, {"volume": volume} | explain(volume, predicted, row)

        classes = dict(ordered_map(of_class, sorted(self._nonzero)))
        return StudyMaps(classes, dict(ordered_map(of_mistake, self._mistakes)))

    def _mean(self, groups: list[tuple[int, bool]]) -> np.ndarray:
        total = np.sum([self._sums[group] for group in groups if group in self._sums], axis=0)
        return total / np.float32(sum(self._counts[group] for group in groups))
