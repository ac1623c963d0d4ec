from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from data_tools.simulator import DIAGNOSES
from data_tools.simulator.anatomy import DEEP, REGIONS
from data_tools.simulator.people import draw_person


@cache
def people(diagnosis):
    rng = np.random.default_rng(DIAGNOSES.index(diagnosis))
    return [draw_person(diagnosis, rng) for _ in range(1000)]


def percent(diagnosis):
    """Each person's change from the healthy mean, ``[person, side, region]``."""
    return 100 * (np.array([person.gains for person in people(diagnosis)]) - 1)


def in_order(changes):
    return [changes.get(region, 0) for region in REGIONS]


@pytest.mark.parametrize(
    ("diagnosis", "changes"),
    [
        ("HC", {}),
        ("AD", {"parietal": -15, "temporal": -12}),
        ("FTD", {"medial frontal": -18, "lateral frontal": -18, "temporal": -10, "caudate": -10}),
    ],
)
def test_a_diagnosis_has_its_stated_size(diagnosis, changes):
    np.testing.assert_allclose(percent(diagnosis).mean(axis=(0, 1)), in_order(changes), atol=1)


def test_cbd_lowers_one_side_and_either_as_often():
    changes = percent("CBD")
    worse = changes.sum(axis=2).argmin(axis=1)
    assert worse.mean() == pytest.approx(0.5, abs=0.05)
    rows = np.arange(len(worse))
    expected = dict.fromkeys(["putamen", "caudate", "thalamus"], -12)
    expected |= {"sensorimotor": -18, "parietal": -18}
    np.testing.assert_allclose(changes[rows, worse].mean(axis=0), in_order(expected), atol=1)
    np.testing.assert_allclose(changes[rows, 1 - worse].mean(axis=0), 0, atol=1)


def test_pd_lowers_the_posterior_cortex_by_little_more_than_people_differ():
    posterior = [REGIONS.index("parietal"), REGIONS.index("occipital")]
    np.testing.assert_allclose(percent("PD")[..., posterior].mean(axis=(0, 1)), -5, atol=0.5)
    assert percent("HC")[..., posterior].mean(axis=(1, 2)).std() == pytest.approx(4.1, abs=0.3)


def test_people_differ_most_in_deep_regions():
    spread = pd.Series(percent("HC").mean(axis=1).std(axis=0), REGIONS)
    assert spread[list(DEEP)].between(6.1, 7.2).all()
    assert spread.drop(list(DEEP)).between(3.8, 5.4).all()


def test_age_lowers_the_medial_frontal_cortex_mildly():
    decades = [person.age / 10 for person in people("HC")]
    frontal = percent("HC")[..., REGIONS.index("medial frontal")].mean(axis=1)
    assert stats.linregress(decades, frontal).slope == pytest.approx(-2, abs=0.5)


def test_no_covariate_tells_the_diagnosis():
    table = pd.DataFrame(
        {"diagnosis": name, "age": p.age, "female": float(p.sex == "F"), "duration": p.duration}
        for name in DIAGNOSES
        for p in people(name)
    )
    means = table.groupby("diagnosis").mean()
    assert ((means.max() - means.min()) / table[list(means)].std() < 0.2).all()
