import pytest

DIAGNOSES = ["PD", "PD", "MSA", "MSA", "PSP", "HC"]


@pytest.mark.parametrize(
    ("heading", "cells"),
    [
        ("Final diagnosis", ["PD", "MSA", "MSA", "MSA", "PSP", "HC"]),
        ("Dx at follow-up", ["", "DLB", "", "", "", ""]),
        ("Final Dx", ["PD", "uncertain", "MSA", "MSA", "PSP", "HC"]),
        ("Diagnosis 2", ["1", "2", "2", "2", "3", "4"]),
        ("Autopsy", ["", "MSA", "", "", "", ""]),
        ("Group", ["PD", "PSP", "MSA", "MSA", "PSP", "HC"]),
    ],
)
def test_a_rival_that_disagrees_is_asked_about(read_columns, heading, cells):
    columns = {"Diagnosis": DIAGNOSES, heading: cells}
    (question,) = read_columns(columns, drop_refused=True).findings
    assert question.severity == "error"
    assert f"'Diagnosis' and '{heading}' disagree: P02 (PD or {cells[1]})." in question.problem
    cohort = read_columns(columns, columns={"diagnosis": "Diagnosis"})
    assert not cohort.findings
    assert cohort.columns == {"subject": "subject", "path": "path", "diagnosis": "Diagnosis"}
    assert cohort.unused_columns == (heading,)


@pytest.mark.parametrize(
    ("heading", "cells"),
    [
        ("Group", ["patient"] * 5 + ["control"]),
        ("Group", ["PD", "PD", "APS", "APS", "APS", "HC"]),
        ("Group", ["A", "B"] * 3),
        ("Final diagnosis", ["pd", "", "MSA-C", "MSA-P", "PSP", "n/a"]),
        ("Dx", ["1", "1", "2", "2", "3", "0"]),
        ("Diagnosis certainty", ["probable", "possible"] * 3),
        ("Age at diagnosis", ["60", "61", "62", "63", "64", ""]),
        ("Visual read", ["MSA"] * 6),
        ("Patient no", ["1", "2", "1", "2", "3", "4"]),
        ("Case", ["1", "2", "3", "4", "5", "6"]),
    ],
)
def test_an_ordinary_column_is_no_rival(read_columns, heading, cells):
    assert not read_columns({"Diagnosis": DIAGNOSES, heading: cells}).findings


def test_a_final_diagnosis_stands_against_the_referral(read_columns):
    cohort = read_columns({"Referral diagnosis": DIAGNOSES[::-1], "Final diagnosis": DIAGNOSES})
    assert not cohort.findings
    assert [scan.diagnosis for scan in cohort.scans] == DIAGNOSES


def test_numbered_groups_are_not_numbered_diagnoses(read_columns):
    assert not read_columns({"dx": list("111222"), "Group": list("121212")}).findings


def test_a_second_id_that_joins_subjects_is_asked_about(read_columns):
    (question,) = read_columns({"dx": DIAGNOSES, "MRN": list("778654")}).findings
    assert "one person in 'MRN': P01 and P02" in question.problem
