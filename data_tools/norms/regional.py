"""Regional norms that fit in a model card, and whether a scan departs from them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from pydantic import Field
from scipy.special import ndtri

from data_tools.base.schema import Section
from data_tools.norms.normal_range import LEAST_CONTROLS, NormalRange
from data_tools.norms.uptake import Reference, log_uptake
from data_tools.scan.regions import Region, regions

FALSE_ALARM_RATE = 0.05

# The regions on the left, those opposite them, and for every region its pair (-1 in the midline).
_PAIRED = [region for region in regions() if region.side == "left"]
_LEFT = [regions().index(region) for region in _PAIRED]
_RIGHT = [regions().index(Region(region.name, "right", region.group)) for region in _PAIRED]
_PAIR_OF_NAME = {region.name: pair for pair, region in enumerate(_PAIRED)}
_PAIR = [_PAIR_OF_NAME.get(region.name, -1) for region in regions()]


class RegionalNorms(Section):
    """A `NormalRange` of each region's log uptake, and then of each pair's log left-right ratio."""

    reference: Reference
    count: int = Field(ge=3)
    mean: tuple[float, ...]
    squares: tuple[float, ...]
    age_products: tuple[float, ...]
    mean_age: float
    age_squares: float
    ages: tuple[int, int] | None

    @classmethod
    def fit(
        cls,
        uptakes: Sequence[np.ndarray] | np.ndarray,
        ages: Sequence[float | None],
        reference: Reference = "global",
    ) -> Self:
        """Fit norms to the `regional_uptake` of at least `LEAST_CONTROLS` people, each once."""
        if len(uptakes) < LEAST_CONTROLS:
            raise ValueError(f"Norms need {LEAST_CONTROLS} controls, not {len(uptakes)}.")
        return cls._from_range(NormalRange.fit(map(_measures, uptakes), ages), reference)

    def without(self, uptake: np.ndarray, age: float | None) -> Self:
        """Return the norms of the other controls. Beside these, they give that one away."""
        return self._from_range(self.normal_range.without(_measures(uptake), age), self.reference)

    @classmethod
    def _from_range(cls, normal: NormalRange, reference: Reference) -> Self:
        return cls(reference=reference, **vars(normal))

    @property
    def normal_range(self) -> NormalRange:
        mean, squares, age_products = np.array([self.mean, self.squares, self.age_products])
        return NormalRange(
            self.count, mean, squares, age_products, self.mean_age, self.age_squares, self.ages
        )

    def z(self, uptake: np.ndarray, age: float | None = None) -> np.ndarray:
        """Return ``[regions]``: a scan's z-scores. The pons has none if it is the reference."""
        return self.normal_range.z(_measures(uptake), age)[: len(regions())]


def regional_table(
    uptake: np.ndarray, norms: RegionalNorms | None = None, age: float | None = None
) -> pd.DataFrame:
    """Tabulate a scan's `regional_uptake`; with norms, the lowest z first.

    The columns are ``region, side, uptake, z, asymmetry, asymmetry_z, change, lobe``.
    ``asymmetry`` is left less right, in % of their mean, and ``change`` is in % of the healthy
    uptake. What is not defined is NaN.
    """
    count, measures = len(regions()), _measures(uptake)
    z = expected = np.full_like(measures, np.nan)
    if norms is not None:
        z, expected = norms.normal_range.z(measures, age), norms.normal_range.expected(age)
    table = pd.DataFrame(
        {
            "region": [region.name for region in regions()],
            "side": [region.side for region in regions()],
            "uptake": uptake,
            "z": z[:count],
            "asymmetry": _by_region(200 * np.tanh(measures[count:] / 2)),
            "asymmetry_z": _by_region(z[count:]),
            "change": 100 * np.expm1(measures - expected)[:count],
            "lobe": [region.group if region.group != region.name else "" for region in regions()],
        }
    )
    return table.sort_values("z", kind="stable", ignore_index=True)


@dataclass(frozen=True)
class Abnormality:
    """The regions whose z lies beyond ``threshold``, the farthest first."""

    low: tuple[Region, ...]
    high: tuple[Region, ...]
    asymmetric: tuple[Region, ...]
    """Those that are lower, against the opposite side, than they are in health."""
    threshold: float
    false_alarm_rate: float
    """At most this share of healthy people have any region of the three kinds."""

    @property
    def found(self) -> bool:
        return bool(self.low or self.high or self.asymmetric)


def find_abnormality(
    uptake: np.ndarray,
    norms: RegionalNorms,
    age: float | None = None,
    false_alarm_rate: float = FALSE_ALARM_RATE,
) -> Abnormality:
    """Find whether and where a scan is abnormal, from its `regional_uptake`.

    The rate is per healthy person, over all regions and asymmetries in both directions.
    Bonferroni's correction keeps it whatever their correlation, which a few dozen controls could
    not estimate.
    """
    scores = norms.normal_range.z(_measures(uptake), age)
    threshold = -float(ndtri(false_alarm_rate / 2 / len(scores)))
    z, asymmetry_z = np.split(scores, [len(regions())])
    against_other_side = np.zeros(len(regions()))
    against_other_side[_LEFT], against_other_side[_RIGHT] = asymmetry_z, -asymmetry_z
    return Abnormality(
        low=_regions_below(z, -threshold),
        high=_regions_below(-z, -threshold),
        asymmetric=_regions_below(against_other_side, -threshold),
        threshold=threshold,
        false_alarm_rate=false_alarm_rate,
    )


def _regions_below(z: np.ndarray, limit: float) -> tuple[Region, ...]:
    return tuple(regions()[at] for at in np.argsort(z) if z[at] < limit)


def _measures(uptake: np.ndarray) -> np.ndarray:
    logs = log_uptake(np.asarray(uptake, np.float64))
    return np.concatenate([logs, logs[_LEFT] - logs[_RIGHT]])


def _by_region(by_pair: np.ndarray) -> np.ndarray:
    return np.append(by_pair, np.nan)[_PAIR]
