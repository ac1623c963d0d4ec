import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from data_tools.base.findings import RefusalError, stop_on_errors
from data_tools.cohort import read_cohort, sheets, tables
from data_tools.settings import DataSettings

HEADER = "subject,path,diagnosis\n"
CLEAN = HEADER + "007,scans/007.nii,PD\n07,scans/07.nii,MSA\nNA,scans/NA.nii,PD\n"
LOOKALIKES = "Some IDs differ only in leading zeros: 007 and 07."
EXPECTED = [("007", "007.nii", "PD"), ("07", "07.nii", "MSA"), ("NA", "NA.nii", "PD")]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cohort")
    (folder / "scans").mkdir()
    for name in ("007.nii", "07.nii", "NA.nii", "._007.nii"):
        (folder / "scans" / name).touch()
    return folder


def read(folder, content, **settings):
    (folder / "labels.csv").write_bytes(content.encode() if isinstance(content, str) else content)
    return read_cohort(folder / "labels.csv", DataSettings(**settings))


def summary(cohort):
    (advice,) = cohort.findings
    assert (advice.severity, advice.problem) == ("advice", LOOKALIKES)
    return [(scan.subject, scan.file.name, scan.diagnosis) for scan in cohort.scans]


@given(
    delimiter=st.sampled_from([",", ";", "\t", " ; "]),
    above=st.sampled_from(["", "\ufeff", "Patients, by diagnosis; 2024\n\n", "sep=;\n"]),
    newline=st.sampled_from(["\n", "\r\n", "\r", "\n\n"]),
    header=st.sampled_from([HEADER, "Patient ID,File Name,DX\n", "SUBJECT , Path,Group\n"]),
    folder_name=st.sampled_from(["scans/", "scans\\", ".\\Scans\\"]),
    label=st.sampled_from(["PD", "pd", "PD.", "PD\u00a0", '"PD"']),
)
def test_ordinary_variants_give_the_clean_cohort(
    folder, delimiter, above, newline, header, folder_name, label
):
    text = CLEAN.replace(HEADER, header).replace("scans/", folder_name).replace("PD", label, 1)
    text = above + (text + ",,\n").replace(",", delimiter).replace("\n", newline)
    assert summary(read(folder, text)) == EXPECTED


def test_named_columns_and_the_class_map(folder):
    text = "Nr,Group,Befund\n007,x,PD\n07,x,msa-c\nNA,y,1\n"
    columns, class_map = {"subject": "nr", "diagnosis": "Befund"}, {"MSA-C": "MSA", 1: "PD"}
    assert summary(read(folder, text, columns=columns, class_map=class_map)) == EXPECTED


def test_a_workbook_gives_ids_as_they_are_shown(folder):
    book = openpyxl.Workbook()
    book.active.append(["Notes"])
    sheet = book.create_sheet("Patients")
    for row in (["Our cohort"], [], [None, "ID", "Diagnosis"], [None, 7, "PD"], [None, 7.0, "MSA"]):
        sheet.append(row)
    sheet.append([None, "NA", "pd ", "a note"])
    sheet["B4"].number_format, sheet["B5"].number_format = "000", "00"
    book.save(path := folder / "labels.xlsx")
    assert summary(read_cohort(path, DataSettings())) == EXPECTED
    book.copy_worksheet(sheet)
    book.save(path)
    assert "Several worksheets" in str(read_cohort(path, DataSettings()).findings[0])
    assert summary(read_cohort(path, DataSettings(worksheet="Patients"))) == EXPECTED
    path.write_bytes(path.read_bytes()[:500])
    assert "damaged" in str(read_cohort(path, DataSettings()).findings[0])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "empty"),
        (HEADER, "no rows"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (CLEAN.replace("diagnosis", "Befund"), "No column for the diagnosis.*'Befund'"),
        (CLEAN.replace("subject", "Nr"), "No column for the subject"),
        ("id,path,dx,diag\n007,scans/007.nii,PD,MSA", "Several columns"),
        (CLEAN.replace(",PD", ',"PD', 1), "line 2.*quotation mark"),
        (CLEAN.replace("MSA", "MSA,probable"), "row 3.*4 cells"),
        (CLEAN.replace("MSA", ""), "row 3.*diagnosis of 07 is blank"),
        (CLEAN.replace("\n07,", "\n,"), "row 3.*ID is blank"),
        (CLEAN.replace("\n07,", "\n1.2E+11,"), "Excel"),
        (CLEAN.replace("\n07,", "\nna,"), "several diagnoses"),
        (CLEAN.replace("\n07,", "\n7-Mar,"), "Excel"),
        (f"id,dx\n{10**16},PD\n{10**16 + 100},PD", "Excel has rounded"),
        (CLEAN.replace("MSA", "#N/A"), "row 3.*failed formula"),
        (CLEAN.replace("/07.nii", "/08.nii"), "row 3.*does not exist"),
        (CLEAN.replace("scans/07", "D:\\scans\\07"), "without the drive"),
        (CLEAN.replace("/07.nii", "/007.nii"), "under both 007 and 07"),
        (CLEAN + "07,scans/07.nii,MSA", "row 5.*listed twice"),
        ("id,path,dx,fold\n1,scans/07.nii,PD,1\n1,scans/NA.nii,PD,2", "several folds"),
        ("id,path,dx,fold\n1,scans/07.nii,PD,1\n2,scans/NA.nii,PD,", "fold of 2 is blank"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_what_is_ambiguous_or_wrong_is_named(folder, content, cause):
    with pytest.raises(RefusalError, match=cause):
        stop_on_errors(read(folder, content).findings)


def test_a_scan_without_a_row_is_named(folder):
    finding, _lookalikes = read(folder, CLEAN.rpartition("NA,")[0]).findings
    assert "NA.nii" in finding.problem


def test_limits(folder, monkeypatch):
    monkeypatch.setattr(sheets, "MAX_ROWS", 2)
    assert "limit of 2" in str(read(folder, CLEAN).findings[0])
    monkeypatch.setattr(tables, "MAX_SHEET_BYTES", 50)
    assert "limit for a sheet is 50" in str(read(folder, CLEAN).findings[0])
