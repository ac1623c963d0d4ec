import pytest

from data_tools.base.findings import RefusalError
from data_tools.norms.listing import list_controls, list_scans
from data_tools.settings import DataSettings

SHEET = "subject,diagnosis,site\nP01,HC,Köln\nP02,MSA,Köln\n"


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "P01.nii").touch()
    (tmp_path / "P02.nii").touch()
    return tmp_path


def controls_in(folder):
    return [scan.subject for scan in list_controls(folder, DataSettings()).scans]


def test_an_unreadable_sheet_does_not_make_controls_of_patients(folder):
    (folder / "readme.txt").write_text("Aus Köln", encoding="cp1252")
    assert controls_in(folder) == ["P01", "P02"]
    (folder / "labels.csv").write_text(SHEET, encoding="utf-8")
    assert controls_in(folder) == ["P01"]
    (folder / "labels.csv").write_text(SHEET, encoding="cp1252")
    with pytest.raises(RefusalError, match="not UTF-8"):
        controls_in(folder)


@pytest.mark.parametrize("first, second", [("HC", "MSA"), ("", "Parkinson"), ("well", "AD")])
@pytest.mark.parametrize("source", ["", "labels.csv"])
def test_an_unknown_heading_does_not_make_controls_of_patients(folder, source, first, second):
    (folder / "labels.csv").write_text(f"subject,Befund X\nP01,{first}\nP02,{second}\n", "utf-8")
    with pytest.raises(RefusalError, match="'Befund X' seems to name diseases"):
        controls_in(folder / source)


def test_the_named_column_chooses_the_controls_and_a_harmless_one_is_passed_over(folder):
    sheet = folder / "labels.csv"
    sheet.write_text("subject,Befund X\nP01,HC\nP02,MSA\n", "utf-8")
    settings = DataSettings(columns={"diagnosis": "Befund X"})
    assert [scan.subject for scan in list_controls(sheet, settings).scans] == ["P01"]
    sheet.write_text("subject,Befund X,scanner\nP01,HC,Vision\nP02,HC,Vereos\n", "utf-8")
    assert controls_in(sheet) == ["P01", "P02"]


def test_a_row_with_neither_id_nor_path_is_named(folder):
    (folder / "ages.csv").write_text("subject,age\nP01,61\n,72\n", encoding="utf-8")
    (found, blank), _ = list_scans([folder / "ages.csv"], DataSettings())
    assert found.scan == folder / "P01.nii"
    assert "row 3: The subject's ID is blank" in str(blank.scan)


@pytest.mark.parametrize("name", ["$RECYCLE.BIN", "$Recycle.Bin", "System Volume Information"])
def test_a_drive_s_system_folders_are_not_searched(folder, name):
    (folder / name).mkdir()
    (folder / name / "$R4K2.nii").touch()
    listed, _ = list_scans([folder], DataSettings())
    assert [item.name for item in listed] == ["P01", "P02"]
