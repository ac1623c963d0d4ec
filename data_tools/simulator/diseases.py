"""How each disease, and chance, changes the uptake of each region."""

import numpy as np

from data_tools.simulator.anatomy import DEEP, REGIONS

DIAGNOSES = ("PD", "MSA", "PSP")

# Change in % at severity 1, for PD, MSA-P, MSA-C and PSP. The putamen in PD and MSA-P, the caudate
# in MSA-P and the cerebellum in MSA-C follow published group means (Ghaemi et al., JNNP 2002;
# PMC5358749). The other cells are our guesses, most of them in a published direction.
CHANGE_PERCENT = {
    "putamen": (2, -20, -6, -8),
    "caudate": (0, -4, -2, -16),
    "thalamus": (3, 0, 0, -11),
    "midbrain": (2, 0, -4, -14),
    "pons": (3, -8, -20, -4),
    "cerebellum": (3, -10, -29, 0),
    "sensorimotor": (2, 0, 0, 0),
    "medial frontal": (-2, -3, -3, -15),
    "lateral frontal": (-3, -3, -3, -10),
    "parieto-occipital": (-5, 0, 0, 0),
    "other": (0, 0, 0, 0),
}
_PD, _MSA_P, _MSA_C, _PSP = np.array([CHANGE_PERCENT[name] for name in REGIONS]).T / 100

_BETWEEN_PEOPLE_SD = np.array([0.065 if name in DEEP else 0.04 for name in REGIONS])
_BETWEEN_SIDES_SD = 0.015


def regional_gains(diagnosis: str | None, rng: np.random.Generator) -> np.ndarray:
    """One person's uptake relative to the healthy mean, ``[side (left, right), region]``."""
    severity = np.clip(rng.normal(1.0, 0.5), 0.2, 2.2)
    asymmetry = 1 + np.array([[-1], [1]]) * rng.normal(0, 0.2)
    disease = 1 + _pattern(diagnosis, rng) * severity * asymmetry
    person = rng.normal(0, _BETWEEN_PEOPLE_SD) + rng.normal(0, _BETWEEN_SIDES_SD, disease.shape)
    return np.maximum(disease, 0.2) * np.exp(person)


def _pattern(diagnosis: str | None, rng: np.random.Generator) -> np.ndarray:
    if diagnosis is None:  # Some other disease, which lowers a few regions chosen at random.
        return -rng.uniform(0.03, 0.2, len(REGIONS)) * (rng.random(len(REGIONS)) < 0.2)
    cerebellar = rng.beta(0.6, 0.9)  # Most MSA is mainly of one subtype, and more often MSA-P.
    msa = (1 - cerebellar) * _MSA_P + cerebellar * _MSA_C
    return {"PD": _PD, "MSA": msa, "PSP": _PSP}[diagnosis]
