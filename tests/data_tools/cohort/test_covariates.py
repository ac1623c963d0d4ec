from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from data_tools.cohort import read_cohort
from data_tools.cohort.values import date_readings, number_readings
from data_tools.settings import DataSettings


@pytest.fixture
def read(read_columns):
    def read(heading, cells, key, **settings):
        cohort = read_columns({"dx": ["PD"] * len(cells), heading: cells}, **settings)
        return [scan.covariates.get(key) for scan in cohort.scans], cohort.findings

    return read


@pytest.mark.parametrize(
    ("heading", "cells", "key", "expected"),
    [
        ("Age (years)", ["61", "62,5", "", "n/a"], "age", [61, 62.5, None, None]),
        ("PatientAge", ["061Y", "62 years", "99"], "age", [61, 62, 99]),
        ("Age at PET [y]", ["61.125"], "age", [61.125]),
        ("Age at onset", ["55"], "age", [None]),
        ("Gender", ["m", "Male", "F", "w", "unknown"], "sex", ["M", "M", "F", "F", None]),
        ("Sex (1=male, 2=female)", ["1", "2.0"], "sex", ["M", "F"]),
        ("Sex (F=1)", ["1", "0"], "sex", ["F", "M"]),
        ("Disease duration", ["2,5", "0E+00", "18 months"], "duration", [2.5, 0, 1.5]),
        ("Disease duration (months)", ["30", "6"], "duration", [2.5, 0.5]),
        ("symptom_duration_mo", ["30"], "duration", [2.5]),
        ("MonthsSinceOnset", ["30"], "duration", [2.5]),
        ("Scan duration (min)", ["10"], "duration", [None]),
        ("Scan date", ["01/02/2021", "13/02/21"], "scan_date", ["2021-02-01", "2021-02-13"]),
        ("Date of PET", ["1/2/2021", "2/13/2021"], "scan_date", ["2021-01-02", "2021-02-13"]),
        ("Date (MM/DD/YYYY)", ["01/02/2021"], "scan_date", ["2021-01-02"]),
        ("StudyDate", ["20210201", "01.02.2021", "44228"], "scan_date", ["2021-02-01"] * 3),
        ("Date", ["1st February 2021", "Feb 1, 2021"], "scan_date", ["2021-02-01"] * 2),
        ("Date", ["01-Feb-21", "2021-02-01T09:30"], "scan_date", ["2021-02-01"] * 2),
        ("Date of birth", ["1980-02-01"], "scan_date", [None]),
    ],
)
def test_as_people_head_and_type_them(read, heading, cells, key, expected):
    assert read(heading, cells, key) == (expected, ())


@pytest.mark.parametrize(
    ("heading", "cell", "key", "cause"),
    [
        ("Age", "650", "age", "not a possible age"),
        ("Age", "-99", "age", "not a possible age"),
        ("Age", "60-65", "age", "not a possible age"),
        ("Sex", "1", "sex", "neither M nor F"),
        ("Duration (y)", "-2", "duration", "not a possible duration"),
        ("Disease duration", "36", "duration", "look like months"),
        ("Duration (days)", "1,234", "duration", "thousands separator"),
        ("Scan date", "01/02/2021", "scan_date", "day or the month first"),
        ("Scan date", "31/02/2021", "scan_date", "not a date"),
        ("Scan date", "2999-01-01", "scan_date", "not a date"),
    ],
)
def test_a_doubtful_value_stops_only_those_who_asked_for_it(read, heading, cell, key, cause):
    values, (finding,) = read(heading, ["", cell], key)
    assert (values, finding.severity) == ([None, None], "advice")
    assert cause in finding.problem
    assert f"'{cell}' (P02)" in finding.problem
    assert finding.where.endswith("row 3")
    for asking in ({"covariates": [heading]}, {"columns": {key: heading}}):
        assert read(heading, ["", cell], key, **asking)[1][0].severity == "error"


def test_the_order_of_dates_can_be_stated_and_is_not_guessed_in_a_mixed_column(read):
    assert read("Date", ["01/02/2021"], "scan_date", date_order="mdy") == (["2021-01-02"], ())
    values, _ = read("Date", ["13/02/2021", "02/13/2021", "01/02/2021"], "scan_date")
    assert values == ["2021-02-13", "2021-02-13", None]


def test_a_duration_is_shorter_than_a_life(read_columns):
    cohort = read_columns({"dx": ["PD"], "Duration (years)": ["60"], "Age": ["55"]})
    assert cohort.scans[0].covariates == {"age": 55}
    assert "longer than the person's age" in cohort.findings[0].problem


def test_a_row_of_units_counts_and_a_total_does_not(tmp_path):
    (tmp_path / "a.nii").touch()
    (sheet := tmp_path / "sheet.csv").write_text("id,dx,Duration\n,,(months)\na,PD,6\nMean:,,6")
    cohort = read_cohort(sheet, DataSettings())
    assert ([scan.covariates for scan in cohort.scans], cohort.findings) == (
        [{"duration": 0.5}],
        (),
    )


def test_two_ages_stop_nothing(read_columns):
    cohort = read_columns({"dx": ["PD"], "Age": ["60"], "Age (y)": ["55"]})
    assert (cohort.scans[0].covariates, cohort.findings[0].severity) == ({}, "advice")
    cohort = read_columns({"dx": ["PD"], "Age": ["60"], "Age at scan": ["55"]})
    assert (cohort.scans[0].covariates, cohort.unused_columns) == ({"age": 55}, ("Age",))


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1.234", "99", ""], [1.234, 99, None]),
        (["1,234", "2,5"], [1.234, 2.5]),
        (["1,234", "2.5"], [1234, 2.5]),
        (["left", "Left", "left", "right"], ["left", "left", "left", "right"]),
    ],
)
def test_further_covariates(read, cells, expected):
    assert read("My Score", cells, "my_score", covariates=["my_score"]) == (expected, ())
    assert read("My Score", cells, "my_score") == ([None] * len(cells), ())


def test_a_further_covariate_is_not_guessed_or_passed_over(read):
    _, (finding,) = read("LEDD", ["1,200", "300"], "LEDD", covariates=["LEDD"])
    assert "thousands separator: '1,200'" in finding.problem
    _, (finding,) = read("LEDD", ["1200", "300"], "LEDD", covariates=["UPDRS"])
    assert "'UPDRS' must head exactly one column" in finding.problem


@given(day=st.dates(date(1990, 1, 1), date(2024, 12, 31)), mark=st.sampled_from("/-"))
def test_each_order_reads_what_it_wrote(day, mark):
    for order, form in {"dmy": "%d %m %Y", "mdy": "%m %d %y", "ymd": "%Y %m %d"}.items():
        assert date_readings(day.strftime(form).replace(" ", mark))[order] == day


@given(cents=st.integers(-(10**10), 10**10))
def test_each_decimal_mark_reads_what_it_wrote(cents):
    english = f"{cents / 100:,.2f}"
    assert number_readings(english) == {".": cents / 100}
    assert number_readings(english.translate(str.maketrans(",.", ".,"))) == {",": cents / 100}
