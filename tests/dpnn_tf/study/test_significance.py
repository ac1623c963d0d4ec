import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from dpnn_tf.study.significance import (
    association_test,
    delong_test,
    mcnemar_test,
    permutation_test,
)


def two_methods(seed, scans=45):
    """Scores of two classes, with ties, from two methods that are equally good."""
    rng, labels = np.random.default_rng(seed), (np.arange(scans) % 3 == 0).astype(int)
    shared = labels + rng.normal(size=scans)
    scores = (shared + rng.normal(size=(2, scans))).round(1)
    first, second = np.stack([-scores, scores], axis=-1)
    return first, second, labels


@given(st.integers(0, 30), st.integers(1, 30))
def test_mcnemar_is_scipys_binomial_test_of_the_discordant_scans(gained, lost):
    gains = np.repeat([1, -1, 0], [gained, lost, 7])
    people = np.arange(len(gains))
    expected = stats.binomtest(gained, gained + lost).pvalue
    assert mcnemar_test(gains, people) == pytest.approx(expected)
    assert mcnemar_test(np.tile(gains, 3), np.tile(people, 3)) == pytest.approx(expected)


def test_swapping_people_is_scipys_exact_permutation_test():
    rng, people = np.random.default_rng(1), np.arange(30) % 11
    gains = rng.choice([-1, 0, 1, 1], 30)

    def exact(values):
        totals = [np.bincount(people, values)]
        return stats.permutation_test(totals, np.sum, permutation_type="samples").pvalue

    assert mcnemar_test(gains, people) == pytest.approx(exact(gains))
    weighted = gains / rng.choice([3, 20], 30)
    assert permutation_test(weighted, people) == pytest.approx(exact(weighted), abs=0.015)


@given(st.integers(0, 999))
def test_delong_against_chance_is_scipys_brunner_munzel(seed):
    first, _, labels = two_methods(seed)
    scores = first[:, 1]
    expected = stats.brunnermunzel(scores[labels == 1], scores[labels == 0], distribution="normal")
    found = delong_test(0 * first, first, labels, np.arange(len(labels)), [1])
    assert found == pytest.approx(expected.pvalue)


@given(st.integers(0, 999))
def test_delong_is_the_covariance_of_all_pairs_and_counts_people(seed):
    first, second, labels = two_methods(seed)
    scores = np.array([first[:, 1], second[:, 1]])
    wins = np.heaviside(scores[:, labels == 1, None] - scores[:, None, labels == 0], 0.5)
    covariance = sum(np.cov(v) / v.shape[1] for v in (wins.mean(axis=2), wins.mean(axis=1)))
    contrast = np.array([1, -1])
    z = contrast @ wins.mean(axis=(1, 2)) / np.sqrt(contrast @ covariance @ contrast)
    people = np.arange(len(labels))
    expected = pytest.approx(2 * stats.norm.sf(abs(z)))
    assert delong_test(first, second, labels, people, [1]) == expected
    twice = np.tile(people, 2)
    assert delong_test(first[twice], second[twice], labels[twice], twice, [0, 1]) == expected


def test_equal_methods_differ_in_nothing():
    first, _, labels = two_methods(0)
    people = np.arange(len(labels))
    assert mcnemar_test(0 * labels, people) == permutation_test(0.0 * labels, people) == 1
    assert delong_test(first, first, labels, people, [1]) is None


def test_a_small_table_gets_fishers_p_value_and_not_the_asymptotic_one():
    sex, groups = pd.Series([*"FFFFMFMMMM", None]), pd.Series([*"aaaaabbbbbb"])
    expected = stats.fisher_exact([[4, 1], [1, 4]]).pvalue
    assert association_test(sex, groups) == pytest.approx(expected, abs=0.015)
