import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict

from data_tools.base.findings import RefusalError
from dpnn_tf import api
from dpnn_tf.cli.summaries import show_study
from dpnn_tf.study.confounding import check_confounding
from dpnn_tf.study.covariates import first_scans
from dpnn_tf.study.predictions import predictions_table
from dpnn_tf.study.subgroups import score_subgroups

CLASSES = ("PD", "MSA", "PSP")


def cohort(seed, *, older=0, own_site=False, skill=0.85, counts=(136, 91, 30), folds=True):
    """The model is right with the chance ``skill``, and guesses otherwise."""
    rng, rows = np.random.default_rng(seed), []
    for number, label in enumerate(np.repeat(range(3), counts)):
        called = label if rng.random() < skill else rng.integers(3)
        covariates = {"age": rng.normal(64, 8) + older * (label == 2), "sex": "FM"[rng.integers(2)]}
        rows.append(
            {"subject": f"s{number}", "diagnosis": CLASSES[label], "covariates": covariates}
            | {"site": "ABB"[label] if own_site else "AB"[rng.integers(2)]}
            | {"fold": str(number % 5) if folds else ""}
            | {f"p_{name}": float(at == called) for at, name in enumerate(CLASSES)}
        )
    return predictions_table(rows, CLASSES)


@pytest.mark.parametrize("skill", [0, 0.85])
@pytest.mark.parametrize("folds", [True, False])
def test_age_alone_or_site_alone_confounds(skill, folds):
    for cause, bias in {"age": {"older": 12}, "site": {"own_site": True}}.items():
        found = check_confounding(cohort(1, skill=skill, folds=folds, **bias), CLASSES)
        assert (found.is_confounded, found.differing) == (True, (cause,))


@pytest.mark.parametrize("seed", range(8))
def test_an_ordinary_cohort_is_not_confounded_even_if_small_and_hard(seed):
    table = cohort(seed, skill=0, counts=(20, 14, 6)) if seed % 2 else cohort(seed)
    assert not check_confounding(table, CLASSES).is_confounded


def test_a_tiny_cohort_with_a_site_for_each_class_is_in_doubt():
    found = check_confounding(cohort(0, own_site=True, counts=(4, 4, 0)), CLASSES)
    assert (found.is_confounded, found.is_doubtful) == (False, True)


def test_the_covariates_model_is_scikit_learns_on_the_same_folds():
    table = cohort(2, older=10)
    age = (table[["age"]] - table["age"].mean()) / table["age"].std()
    model, split = LogisticRegression(class_weight="balanced"), LeaveOneGroupOut()
    called = cross_val_predict(model, age, table["diagnosis"], groups=table["fold"], cv=split)
    found = check_confounding(table, CLASSES).models[0]
    assert found.balanced_accuracy == pytest.approx(
        balanced_accuracy_score(table["diagnosis"], called), abs=0.005
    )


def test_blanks_in_one_class_do_not_give_it_away():
    table = cohort(3)
    table.loc[table["diagnosis"] == "PSP", ["age", "sex"]] = [np.nan, ""]
    assert not check_confounding(table, CLASSES).is_confounded


def test_a_first_scan_is_by_date_then_by_duration_then_by_the_sheets_order():
    known = [
        ("a", {"scan_date": "2020-01-01", "duration": 1.0}),
        ("a", {"scan_date": "2019-01-01"}),
        ("b", {"scan_date": "2001-01-01", "duration": 3.0}),
        ("b", {"duration": 1.0}),
        ("c", {}),
        ("c", {"duration": 1.0}),
    ]
    table = predictions_table([{"subject": s, "covariates": c} for s, c in known], CLASSES)
    assert first_scans(table).index.tolist() == [1, 3, 4]


def test_from_a_sheet_to_the_warning_other_subgroups_and_a_corrected_age(blobs, tmp_path, capsys):
    sheet = blobs(shuffled=True)
    rows = pd.read_csv(sheet)
    rows["Age (years)"] = 55 + rows.index % 9 + 15 * (rows["diagnosis"] == "left")
    rows = rows.assign(Status=np.resize(["on", "off"], 40), Notes="")
    rows.to_csv(sheet, index=False)
    quick = ["data.covariates=Status", "study.folds=2", "study.inner_folds=2"]
    data = api.prepare(sheet, tmp_path / "data", config="generic", overrides=quick).folder

    def compared(*overrides):
        return api.compare(data, tmp_path / "out", methods=["ssm-pca"], overrides=overrides)

    show_study(compared()["ssm-pca"])
    said = capsys.readouterr().out
    assert "This study is confounded: the diagnoses differ in age." in said
    assert "not used: Notes" in said
    assert "This study is confounded" in (tmp_path / "out" / "report.html").read_text("utf-8")

    fold = tmp_path / "out" / "ssm-pca" / "folds" / "fold-1.npz"
    written = fold.stat().st_mtime_ns
    groups = compared("study.subgroups.Age=60,72")["ssm-pca"].subgroups
    assert [group.level for group in groups] == [
        *("under 60 years", "60 to under 72 years", "72 years or more", "off", "on", "A", "B")
    ]
    assert fold.stat().st_mtime_ns == written
    with pytest.raises(RefusalError, match="No covariate of numbers has this name"):
        compared("study.subgroups.agee=60")

    compared()
    rows.assign(**{"Age (years)": 50}).to_csv(sheet, index=False)
    api.prepare(sheet, data, config="generic", overrides=quick[1:])
    assert set(compared()["ssm-pca"].predictions["age"]) == {50}
    assert fold.stat().st_mtime_ns == written
    participants = tmp_path / "out" / "manuscript" / "table-participants.csv"
    assert "50.0 (0.0),50.0 (0.0)" in participants.read_text("utf-8")
    assert "is confounded" not in (tmp_path / "out" / "report.html").read_text("utf-8")


def test_a_covariate_far_from_zero_is_still_cut_within_its_range():
    table = cohort(0, counts=(10, 10, 10)).assign(year=np.repeat([2011.0, 2013, 2014], 10))
    groups = score_subgroups(table, CLASSES, {})
    assert [(group.level, group.size) for group in groups if group.factor == "year"] == [
        ("under 2013", 10),
        ("2013 or more", 20),
    ]
