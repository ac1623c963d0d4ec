"""How each disease changes the uptake of each region."""

from collections.abc import Mapping

import numpy as np

from data_tools.simulator.anatomy import REGIONS

HEALTHY = "HC"
DIAGNOSES = ("PD", "MSA", "PSP", HEALTHY, "AD", "FTD", "CBD")

# The putamen in PD and MSA-P, the caudate in MSA-P and the cerebellum in MSA-C follow published
# group means (Ghaemi et al., JNNP 2002; PMC5358749). The other cells are our guesses, most of them
# in a published direction.
# fmt: off
PATTERNS =             ("PD", "MSA-P", "MSA-C", "PSP", "HC", "AD", "FTD", "CBD")
_TABLE = {
    "putamen":         (   2,     -20,      -6,    -8,    0,    0,     0,   -12),
    "caudate":         (   0,      -4,      -2,   -16,    0,    0,   -10,   -12),
    "thalamus":        (   3,       0,       0,   -11,    0,    0,     0,   -12),
    "midbrain":        (   2,       0,      -4,   -14,    0,    0,     0,     0),
    "pons":            (   3,      -8,     -20,    -4,    0,    0,     0,     0),
    "cerebellum":      (   3,     -10,     -29,     0,    0,    0,     0,     0),
    "sensorimotor":    (   2,       0,       0,     0,    0,    0,     0,   -18),
    "medial frontal":  (  -2,      -3,      -3,   -15,    0,    0,   -18,     0),
    "lateral frontal": (  -3,      -3,      -3,   -10,    0,    0,   -18,     0),
    "occipital":       (  -5,       0,       0,     0,    0,    0,     0,     0),
    "parietal":        (  -5,       0,       0,     0,    0,  -15,     0,   -18),
    "temporal":        (   0,       0,       0,     0,    0,  -12,   -10,     0),
    "other":           (   0,       0,       0,     0,    0,    0,     0,     0),
}
# fmt: on
CHANGE_PERCENT = {
    pattern: {region: row[column] for region, row in _TABLE.items()}
    for column, pattern in enumerate(PATTERNS)
}
"""Change in % at severity 1, by pattern and region. CBD's is on one side only."""


def as_fractions(percent: Mapping[str, float]) -> np.ndarray:
    """Turn percentages by region into fractions in the order of `REGIONS`; the rest are 0."""
    return np.array([percent.get(region, 0) for region in REGIONS]) / 100


def draw_change(diagnosis: str | None, rng: np.random.Generator) -> np.ndarray:
    """Draw one patient's fractional change at severity 1, ``[side (left, right), region]``.

    None stands for some other disease, which lowers a few regions chosen at random.
    """
    if diagnosis is None:
        affected = rng.random(len(REGIONS)) < 0.2
        change = np.where(affected, -rng.uniform(0.03, 0.2, len(REGIONS)), 0)
    elif diagnosis == "MSA":
        cerebellar = rng.beta(0.6, 0.9)  # Most MSA is mainly of one subtype, and more often MSA-P.
        change = (1 - cerebellar) * as_fractions(CHANGE_PERCENT["MSA-P"])
        change += cerebellar * as_fractions(CHANGE_PERCENT["MSA-C"])
    else:
        change = as_fractions(CHANGE_PERCENT[diagnosis])

    asymmetry = rng.normal(0, 0.2)
    sides = np.array([1 - asymmetry, 1 + asymmetry])
    if diagnosis == "CBD":
        spared_side = rng.integers(2)
        sides[spared_side] = 0
    return np.outer(sides, change)
