"""A scan's regional uptake beside what a model's card holds: healthy norms, or classes' ranges."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from data_tools.norms.regional import Abnormality, find_abnormality, regional_table
from data_tools.norms.uptake import regional_uptake
from data_tools.scan.regions import Region, regions
from serving.card import ModelCard

_RANGE_SDS = 2
_DEEP = {"putamen", "caudate", "thalamus", "cerebellum", "midbrain", "pons"}


@dataclass(frozen=True)
class AgainstControls:
    abnormality: Abnormality
    table: pd.DataFrame


@dataclass(frozen=True)
class RegionBesideGroups:
    """One region's uptake in a scan, and its usual range in each group."""

    region: Region
    uptake: float
    ranges: dict[str, tuple[float, float]]

    @property
    def is_cortex(self) -> bool:
        return self.region.name not in _DEEP

    def position(self, uptake: float) -> float:
        """Place a value between 0 and 1, on an axis that just holds the scan and every range."""
        ends = [self.uptake, *np.ravel(list(self.ranges.values()))]
        return float(np.interp(uptake, [min(ends), max(ends)], [0, 1]))


def against_controls(volume: np.ndarray, card: ModelCard) -> AgainstControls | None:
    """Compare a preprocessed scan with the card's norms, unless they are another hospital's."""
    if card.norms is None or card.adaptation:
        return None
    uptake = regional_uptake(volume, card.preprocessing.grid, card.norms.reference)
    return AgainstControls(find_abnormality(uptake, card.norms), regional_table(uptake, card.norms))


def beside_groups(volume: np.ndarray, card: ModelCard) -> list[RegionBesideGroups]:
    """Set a preprocessed scan beside the card's ranges, unless they are another hospital's."""
    if not card.regional_ranges or card.adaptation:
        return []
    uptake = regional_uptake(volume, card.preprocessing.grid)
    rows = []
    for index, region in enumerate(regions()):
        ranges = {}
        for name, group in card.regional_ranges.items():
            mean, reach = group.mean[index], _RANGE_SDS * group.sd[index]
            ranges[name] = (max(mean - reach, 0), mean + reach)
        rows.append(RegionBesideGroups(region, float(uptake[index]), ranges))
    return rows
