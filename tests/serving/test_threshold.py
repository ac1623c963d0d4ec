import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import binomtest

from serving.export.threshold import BOUND_CONFIDENCE, Threshold


def calibrated(scans, separation, rng):
    labels = rng.integers(3, size=scans)
    evidence = rng.normal(size=(scans, 3)) + separation * np.eye(3)[labels]
    return softmax(separation * evidence, axis=1), labels


@pytest.mark.parametrize("people", [60, 257])
@pytest.mark.parametrize("separation", [1.8, 2.1, 2.6])
def test_the_promise_holds_in_four_cohorts_of_five(people, separation):
    rng = np.random.default_rng(0)
    probabilities, labels = calibrated(50_000, separation, rng)
    confidence, wrong = probabilities.max(axis=1), probabilities.argmax(axis=1) != labels
    kept = []
    for _ in range(300):
        threshold = Threshold.fit(*calibrated(people, separation, rng), np.arange(people), 0.05)
        answered = confidence >= threshold.confidence
        kept.append(not threshold.answers or wrong[answered].mean() <= 0.05)
    assert np.mean(kept) >= 0.8


def test_follow_up_scans_show_no_more_than_their_people_do():
    probabilities, labels = calibrated(100, 2.5, np.random.default_rng(1))
    once = Threshold.fit(probabilities, labels, np.arange(100), 0.05)
    thrice = np.tile(np.arange(100), 3)
    assert Threshold.fit(probabilities[thrice], labels[thrice], thrice, 0.05) == once
    assert once.answers


def test_a_small_cohort_is_told_which_rate_it_can_show():
    labels = np.arange(20) % 3
    threshold = Threshold.fit(np.eye(3)[labels], labels, np.arange(20), 0.05)
    bound = binomtest(0, 20, alternative="less").proportion_ci(BOUND_CONFIDENCE).high
    assert not threshold.answers
    assert bound <= threshold.attainable_error < bound + 0.01
    assert Threshold.fit(
        np.eye(3)[labels], labels, np.arange(20), threshold.attainable_error
    ).answers
