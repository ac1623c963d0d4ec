"""A simulated person: all that stays the same whichever centre scans them."""

from dataclasses import dataclass

import numpy as np

from data_tools.simulator.anatomy import DEEP, REGIONS
from data_tools.simulator.diseases import HEALTHY, as_fractions, draw_change

_MEAN_AGE = 64
_CHANGE_PER_DECADE = as_fractions(
    {"medial frontal": -2, "lateral frontal": -1.5, "caudate": -1.5, "temporal": -0.5}
)

_BETWEEN_PEOPLE_SD = np.array([0.065 if name in DEEP else 0.04 for name in REGIONS])
_BETWEEN_SIDES_SD = 0.015
# Each pair varies as one region, and its two parts differ as much as any two cortical regions.
# Were they independent, their mean would vary less, and PD's change in both would stand out more.
_PAIRS = [("parietal", "occipital"), ("temporal", "other")]
_WITHIN_PAIR_SD = 0.04 / np.sqrt(2)


@dataclass(frozen=True)
class Person:
    """One person's covariates and brain."""

    age: int
    sex: str
    duration: float | None
    """Years since the first symptom; None for the healthy."""
    gains: np.ndarray
    """Uptake relative to the healthy mean, ``[side (left, right), region]``."""
    brain_seed: int
    """Fixes what varies within regions: the smooth field of uptake and the misregistration."""


def draw_person(diagnosis: str | None, rng: np.random.Generator) -> Person:
    """Draw a person. Age, sex, duration and severity have one distribution in all diagnoses."""
    age = round(np.clip(rng.normal(_MEAN_AGE, 8), 40, 88))
    sex = str(rng.choice(["F", "M"]))
    duration = round(0.5 + rng.gamma(2.0, 1.75), 1)
    severity = np.clip(rng.normal(1.0, 0.5), 0.2, 2.2)
    brain_seed = int(rng.integers(2**63))

    individual = np.exp(_draw_log_variation(rng))
    ageing = 1 + _CHANGE_PER_DECADE * (age - _MEAN_AGE) / 10
    disease = np.maximum(1 + severity * draw_change(diagnosis, rng), 0.2)
    gains = (individual * ageing * disease).astype(np.float32)
    return Person(age, sex, None if diagnosis == HEALTHY else duration, gains, brain_seed)


def _draw_log_variation(rng: np.random.Generator) -> np.ndarray:
    """Draw how a person's regions differ from the mean by chance, ``[side, region]``."""
    variation = rng.normal(0, _BETWEEN_PEOPLE_SD)
    variation = variation + rng.normal(0, _BETWEEN_SIDES_SD, (2, len(REGIONS)))
    for pair in _PAIRS:
        first, second = map(REGIONS.index, pair)
        difference = rng.normal(0, _WITHIN_PAIR_SD)
        variation[:, second] = variation[:, first] - difference
        variation[:, first] += difference
    return variation
