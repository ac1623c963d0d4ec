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
