import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from scipy.stats import binomtest, mannwhitneyu
from sklearn import metrics as reference

from data_tools.base.tables import write_table
from dpnn_tf.methods.calibration import (
    expected_calibration_error,
    fit_temperature,
)
from dpnn_tf.study import statistics
from dpnn_tf.study.metrics import atypical_classes, compute_metrics
from dpnn_tf.study.predictions import covariate_columns, predictions_table, read_predictions

CLASSES = ("a", "b", "c")


def table_of(labels, probabilities, subjects=None, extra=()):
    rows = [
        {"subject": str(subjects[n] if subjects else n), "diagnosis": CLASSES[label]}
        | {"predicted": CLASSES[np.argmax(p)], "status": "ok"}
        | {f"p_{name}": value for name, value in zip(CLASSES, p, strict=True)}
        for n, (label, p) in enumerate(zip(labels, probabilities, strict=True))
    ]
    return predictions_table([*rows, *extra], CLASSES)


@given(st.integers(6, 40), st.integers(0, 999))
def test_weighted_scores_are_scikit_learns(scans, seed):
    rng = np.random.default_rng(seed)
    labels, weights = np.arange(scans) % 3, rng.integers(1, 4, scans).astype(float)
    p = softmax(rng.integers(3, size=(scans, 3)) + np.eye(3)[labels], axis=1)  # With ties.
    expected = {
        "accuracy": reference.accuracy_score(labels, p.argmax(1), sample_weight=weights),
        "balanced_accuracy": reference.balanced_accuracy_score(
            labels, p.argmax(1), sample_weight=weights
        ),
        "macro_auc": reference.roc_auc_score(labels, p, multi_class="ovr", sample_weight=weights),
    }
    for name, score in statistics.SCORES.items():
        assert score(p, labels, weights[None])[0] == pytest.approx(expected[name])


@given(st.integers(0, 30), st.integers(1, 30))
def test_wilson_intervals_are_scipys(right, wrong):
    expected = binomtest(right, right + wrong).proportion_ci(method="wilson")
    interval = statistics.wilson_interval(right / (right + wrong), right + wrong)
    assert interval == pytest.approx(tuple(expected), abs=1e-6)


def test_the_papers_table_by_hand_with_an_undefined_ppv_and_a_refused_scan():
    refused = {"subject": "r", "diagnosis": "a", "status": "refused"}
    table = table_of([0, 0, 0, 1, 1, 2], np.eye(3)[[0, 0, 1, 1, 0, 0]], extra=[refused])
    metrics = json.loads(compute_metrics(table, CLASSES).model_dump_json())
    counts = {"tpr": [2, 3], "tnr": [1, 3], "ppv": [2, 4], "npv": [1, 2]}
    assert metrics["per_class"]["a"]["counts"] == counts
    assert [metrics["per_class"]["a"][rate] for rate in counts] == [2 / 3, 1 / 3, 1 / 2, 1 / 2]
    assert metrics["per_class"]["c"]["ppv"] is metrics["per_class"]["c"]["intervals"]["ppv"] is None
    assert metrics["confusion"]["c"] == {"a": 1, "b": 0, "c": 0}
    assert (metrics["scans"], metrics["refused"], metrics["accuracy"]) == (7, 1, 0.5)
    assert metrics["answered"] == 6 / 7


def test_repeat_scans_of_the_same_subjects_do_not_narrow_the_intervals():
    labels, p = np.arange(30) % 3, np.random.default_rng(0).dirichlet([1, 1, 1], 30)
    once = compute_metrics(table_of(labels, p), CLASSES)
    thrice = compute_metrics(table_of([*labels] * 3, [*p] * 3, [*range(30)] * 3), CLASSES)
    for name, interval in once.intervals.items():
        assert thrice.intervals[name] == pytest.approx(interval)
    assert thrice.per_class["a"].intervals == once.per_class["a"].intervals


def test_a_few_scans_without_a_mistake_get_no_interval_of_zero_width():
    metrics = compute_metrics(table_of([0, 1, 2], np.eye(3)), CLASSES)
    assert set(metrics.intervals.values()) == {None}


def test_a_cohort_of_one_class_has_no_auc_and_no_balanced_accuracy():
    metrics = compute_metrics(table_of([0, 0], np.eye(3)[[0, 1]]), CLASSES)
    assert (metrics.macro_auc, metrics.balanced_accuracy, metrics.accuracy) == (None, None, 0.5)


def test_a_cohort_of_other_diagnoses_alone_has_counts_and_no_score():
    healthy = {"diagnosis": "HC", "role": "other", "predicted": "b"}
    statuses = ("ok", "indeterminate", "refused")
    rows = [healthy | {"subject": status, "status": status} for status in statuses]
    metrics = compute_metrics(predictions_table(rows, CLASSES), CLASSES)
    assert (metrics.scans, metrics.accuracy, metrics.answered) == (0, None, None)
    assert metrics.per_class["a"].auc is metrics.expected_calibration_error is None
    given = {"a": 0, "b": 1, "c": 0}
    assert metrics.other_groups["HC"].model_dump() == {"scans": 3, "refused": 1, "given": given}


def test_two_ids_of_one_person_count_once():
    labels, p = np.arange(30) % 3, np.random.default_rng(0).dirichlet([1, 1, 1], 30)
    ids = [f"p{n}" for n in range(10, 40)]
    once = compute_metrics(table_of(labels, p, ids), CLASSES)
    visits = [f"{name}_visit{visit}" for visit in (1, 2) for name in ids]
    twice = compute_metrics(table_of([*labels] * 2, [*p] * 2, visits), CLASSES)
    assert twice.per_class["a"].intervals == once.per_class["a"].intervals


def test_each_classes_auc_and_its_interval_are_scikit_learns_and_scipys():
    logits, labels = calibrated_sample(150, seed=2)
    p = softmax(logits, axis=1)
    found = compute_metrics(table_of(labels, p), CLASSES).per_class["b"]
    assert found.auc == pytest.approx(reference.roc_auc_score(labels == 1, p[:, 1]))

    def area(has, scores):
        return mannwhitneyu(scores[has], scores[~has]).statistic / has.sum() / (~has).sum()

    draws = np.random.default_rng(0).integers(150, size=(1000, 150))
    expected = np.quantile([area(labels[d] == 1, p[d, 1]) for d in draws], [0.025, 0.975])
    assert found.intervals["auc"] == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize(
    ("classes", "atypical"),
    [
        (("MSA", "PD", "PSP"), ["MSA", "PSP"]),
        (("Parkinson's disease", "MSA-P", "msa-c", "HC"), ["MSA-P", "msa-c"]),
        (("PD", "MSA"), []),
        (("MSA", "PSP", "CBD"), []),
    ],
)
def test_the_atypical_syndromes_are_recognised_beside_pd(classes, atypical):
    assert atypical_classes(classes) == atypical


def test_covariates_come_back_as_they_were_whatever_their_headings(tmp_path):
    known = {"sex": "F", "age": 61.0, "status": "01", "p_a": 1e-07, "=x": "=1+1", "HY": "NA"}
    rows = [{"subject": "1", "status": "ok", "covariates": known}, {"subject": "2"}]
    table = predictions_table(rows, CLASSES)
    write_table(table, tmp_path / "predictions.csv")
    read = read_predictions(tmp_path)
    names = ["age", "sex", "sheet: status", "sheet: p_a", "sheet: =x", "HY"]
    assert covariate_columns(read) == names
    assert read.loc[0, ["status", *names]].tolist() == ["ok", 61, "F", "01", 1e-07, "=1+1", "NA"]
    assert np.isnan(read["age"][1])
    assert read["sex"][1] == ""


def calibrated_sample(scans, seed):
    rng = np.random.default_rng(seed)
    logits = rng.normal(0, 3, (scans, 3))
    return logits, (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)


@pytest.mark.parametrize("distortion", [0.01, 5.0])
def test_the_temperature_undoes_a_known_distortion(distortion):
    logits, labels = calibrated_sample(5000, seed=0)
    assert fit_temperature(logits * distortion, labels) == pytest.approx(distortion, rel=0.06)


def test_a_few_scans_without_a_mistake_do_not_give_certainty():
    logits = np.eye(2)[[0, 1] * 5]
    assert softmax(logits[0] / fit_temperature(logits, logits.argmax(axis=1))).max() < 0.96


def test_calibrating_to_an_equal_prior_ignores_how_common_the_classes_are():
    logits, labels = calibrated_sample(20_000, seed=1)
    kept = (labels == 0) | (np.arange(len(labels)) % 10 == 0)
    logits, labels = logits[kept], labels[kept]
    assert fit_temperature(logits, labels, equal_prior=True) == pytest.approx(1, rel=0.06)
    probabilities = softmax(logits, axis=1)
    assert expected_calibration_error(probabilities, labels, equal_prior=True) < 0.02


def test_calibration_error_by_hand():
    p = np.array([[0.95, 0.05]] * 2 + [[0.35, 0.65]] * 2)
    assert expected_calibration_error(p, np.array([0, 0, 0, 1])) == pytest.approx((0.05 + 0.15) / 2)
