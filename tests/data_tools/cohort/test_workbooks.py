import zipfile
from datetime import datetime

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpyxl.styles import Font

from data_tools.cohort import read_cohort
from data_tools.cohort.number_formats import as_displayed
from data_tools.settings import DataSettings


@pytest.fixture
def sheet(tmp_path):
    sheet = openpyxl.Workbook().active
    sheet.append(["ID", "File", "Diagnosis", "Site", "Age"])
    for number, diagnosis in enumerate(["PD", "PD", "MSA", "MSA"], 1):
        sheet.append([f"P00{number}", f"P00{number}.nii", diagnosis, "Ulm", 60 + number])
        (tmp_path / f"P00{number}.nii").touch()
    return sheet


@pytest.fixture
def read(sheet, tmp_path):
    def read(edit_xml=(b"", b""), **settings):
        sheet.parent.save(saved := tmp_path / "saved.xlsx")
        with zipfile.ZipFile(saved) as old, zipfile.ZipFile(tmp_path / "a.xlsx", "w") as new:
            for name in old.namelist():
                # With lxml installed, openpyxl spells an empty value differently.
                content = old.read(name).replace(b"<v></v>", b"<v />")
                new.writestr(name, content.replace(*edit_xml))
        return read_cohort(tmp_path / "a.xlsx", DataSettings(**settings))

    return read


def subjects(cohort):
    return [scan.subject for scan in cohort.scans]


def test_a_merged_cell_holds_for_all_its_rows(sheet, read):
    sheet["D4"] = "Bonn"
    for cells in ("C2:C3", "C4:C5", "D2:D3", "D4:D9"):
        sheet.merge_cells(cells)
    cohort = read()
    assert not cohort.findings
    expected = [("PD", "Ulm")] * 2 + [("MSA", "Bonn")] * 2
    assert [(scan.diagnosis, scan.site) for scan in cohort.scans] == expected


def test_a_header_of_two_rows(sheet, read):
    sheet.insert_rows(2)
    sheet["D1"], sheet["D2"], sheet["E2"] = "Demographics", "Site", "Age"
    for cells in ("A1:A2", "B1:B2", "C1:C2", "D1:E1"):
        sheet.merge_cells(cells)
    cohort = read()
    assert not cohort.findings
    assert [scan.covariates["age"] for scan in cohort.scans] == [61, 62, 63, 64]


def test_hidden_and_struck_rows_are_named_and_not_used(sheet, read):
    sheet.row_dimensions[2].hidden = sheet.row_dimensions[9].hidden = True
    sheet["C3"].font = Font(strike=True)
    hidden, struck = read().findings
    assert (hidden.severity, struck.severity) == ("error", "error")
    assert "row 2: The row of P001 is hidden" in str(hidden)
    assert "row 3: The row of P002 is struck out" in str(struck)
    sheet.append(["P002", "P002.nii", "PSP"])
    cohort = read(drop_refused=True)
    assert subjects(cohort) == ["P003", "P004", "P002"]
    assert [row.file for row in cohort.refused] == [None, None]
    assert {finding.severity for finding in cohort.findings} == {"advice"}


def test_a_struck_covariate_costs_no_patient(sheet, read):
    sheet["E2"].font = Font(strike=True)
    cohort = read()
    assert [scan.covariates.get("age") for scan in cohort.scans] == [None, 62, 63, 64]
    assert "struck out" in cohort.findings[0].problem


@pytest.mark.parametrize("saved", [b"<v />", b"<v>0</v>"])
@pytest.mark.parametrize("cell", ["A2", "B2", "C2"])
def test_a_formula_without_a_value_is_named(sheet, read, cell, saved):
    sheet[cell] = "=Z1"
    cohort = read(edit_xml=(b"<v />", saved))
    (error,) = (finding for finding in cohort.findings if finding.severity == "error")
    assert "formula without a saved value" in error.problem


def test_a_formula_with_a_value_is_read(sheet, read):
    sheet["E2"] = "=2020-1950"
    assert read(edit_xml=(b"<v />", b"<v>70</v>")).scans[0].covariates == {"age": 70}


def test_ids_are_read_as_displayed_unless_rounded(sheet, read):
    sheet["A2"], sheet["A3"] = 1, 1234567890123450000
    sheet["A2"].number_format = r"\P000"
    cohort = read()
    assert subjects(cohort) == ["P001", "P003", "P004"]
    assert "Excel has rounded" in cohort.findings[0].problem


def test_dates_and_decimals(sheet, read):
    sheet["F1"], sheet["F2"], sheet["E2"] = "PET date", datetime(2021, 2, 1, 9, 30), 61.125
    sheet["E2"].number_format = "0"
    assert read().scans[0].covariates == {"age": 61.125, "scan_date": "2021-02-01"}


@pytest.mark.parametrize(
    ("value", "number_format", "shown"),
    [
        (7, r"\P\D\-000", "PD-007"),
        (7, '"sub-"00;@', "sub-07"),
        (1234, "P00", "P1234"),
        (12, "000-00", "000-12"),
        (7, '000"_a"', "007_a"),
        (7, '"P"General', "P7"),
        ("7", '"P"@', "P7"),
        (7, "[Red]000_)", "007"),
        (1.1, "0.00", "1.10"),
        (1234, "#,##0.00", "1234"),
        (0.5, "0%", "0.5"),
        (123456789012, "0.00E+00", "123456789012"),
    ],
)
def test_number_formats(value, number_format, shown):
    assert as_displayed(value, number_format) == shown


@given(number=st.integers(0, 10**14), zeros=st.integers(1, 12))
def test_zeros_pad_as_python_pads(number, zeros):
    assert as_displayed(number, "\\P" + "0" * zeros) == f"P{number:0{zeros}}"
