from pathlib import Path

import pytest

from data_tools.cohort import read_cohort
from data_tools.cohort.matching import IdFinder
from data_tools.scan.reading.files import find_scans
from data_tools.settings import DataSettings


def touch(folder, names):
    for name in names.split():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()


def read(source, **settings):
    cohort = read_cohort(source, DataSettings(**settings))
    scans = [(scan.subject, scan.path, scan.diagnosis) for scan in cohort.scans]
    return scans, "\n".join(f"{f.severity} {f}" for f in cohort.findings)


def test_a_pair_and_a_dicom_series_are_one_scan_each(tmp_path):
    touch(tmp_path, "a.hdr a.img b.nii.gz ._b.nii.gz notes.txt .old/c.nii d/1.dcm d/2.dcm")
    (tmp_path / "loop").symlink_to(tmp_path)
    assert [scan.name for scan in find_scans(tmp_path)] == ["a.hdr", "b.nii.gz", "d"]


def test_a_folder_per_class(tmp_path):
    touch(tmp_path, "PD/a.nii PD/sub-2_ses-1.nii PD/sub-2_ses-2.nii MSA/c/pet.nii MSA/d/1.dcm")
    scans, findings = read(tmp_path)
    assert [(subject, label) for subject, _, label in scans] == [
        *[("c", "MSA"), ("d", "MSA")],
        *[("a", "PD"), ("sub-2", "PD"), ("sub-2", "PD")],
    ]
    assert findings.startswith("advice")
    touch(tmp_path, "MSA/a.nii stray.nii")
    _, findings = read(tmp_path)
    assert "a is listed with several diagnoses" in findings
    assert "stray.nii: This scan is in no class folder" in findings


def test_classes_that_each_count_from_one_hold_different_people(tmp_path):
    touch(tmp_path, "A/1.nii A/2.nii A/3.nii B/1.nii B/2.nii B/3.nii")
    scans, findings = read(tmp_path)
    assert len({subject for subject, _, _ in scans}) == 6
    assert "different people" in findings


def test_the_folders_beside_a_sheet_are_not_taken_for_classes(tmp_path):
    touch(tmp_path, "scans/a.nii unlabelled/b.nii")
    (tmp_path / "labels.csv").write_text("subject,path,diagnosis\na,scans/a.nii,PD")
    scans, findings = read(tmp_path)
    assert not scans
    assert "labels.csv as the source" in findings


def test_a_name_in_another_encoding_is_named(tmp_path):
    touch(tmp_path, "PD/M\udcfcller.nii")
    assert "M?ller.nii: This name is not UTF-8" in read(tmp_path)[1]


def test_bids(tmp_path):
    first, second = "sub-01/pet/sub-01_trc-18FFDG_pet.nii.gz", "sub-010/ses-a/pet/sub-010_pet.nii"
    touch(tmp_path, f"{first} {second} sub-01/anat/sub-01_T1w.nii derivatives/sub-01/a_pet.nii")
    touch(tmp_path, "sub-01/pet/sub-01_trc-PIB_pet.nii sub-9/pet/sub-9_pet.nii")
    touch(tmp_path, "sub-3/pet/sub-3_rec-a_pet.nii sub-3/pet/sub-3_rec-b_pet.nii")
    rows = "participant_id\tgroup\nsub-01\tPD\nsub-010\tMSA\nsub-3\tPD\nsub-4\tPD\n"
    (tmp_path / "participants.tsv").write_text(rows)
    scans, findings = read(tmp_path)
    assert scans == [("sub-01", first, "PD"), ("sub-010", second, "MSA")]
    for problem in (
        "2 scans of one session",
        "sub-4 has no FDG",
        "sub-9_pet.nii: This scan has no",
    ):
        assert problem in findings


def test_ids_and_a_folder_of_scans(tmp_path):
    touch(
        tmp_path / "pet", "p1_fdg.nii P10.nii P2.nii P2_repeat.nii P33.nii P4/ct/1.dcm P4/pt/1.dcm"
    )
    (sheet := tmp_path / "ids.csv").write_text("ID,dx\nP10,B\nP1,A\nP2,A\nP3,A\nP4,B")
    scans, findings = read(sheet, scans="pet")
    assert scans == [("P10", "P10.nii", "B"), ("P1", "p1_fdg.nii", "A"), ("P4", "P4", "B")]
    for problem in ("2 scans fit the ID P2", "has the ID P3 as", "P33.nii: This scan has no row"):
        assert problem in findings
    assert "advice" not in findings
    assert "error" not in read(sheet, scans="pet", drop_refused=True)[1]


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("PD-1-2.nii", {"PD-1-2"}),
        ("pd_1/pet.nii", {"PD-1"}),
        ("PD-12.nii", set()),
        ("patient_2.nii.gz", {"2"}),
        ("02.nii", set()),
        ("sub-7/ses-2/sub-7_2.nii", set()),
    ],
)
def test_an_id_is_a_whole_word(path, expected):
    assert IdFinder(["PD-1", "PD-1-2", "2"]).in_path(Path(path)) == expected


def test_follow_ups_in_class_folders_are_one_person(tmp_path):
    touch(tmp_path, "PD/PD01_baseline.nii PD/PD01_followup.nii PD/PD02.nii")
    touch(tmp_path, "MSA/baseline/M1.nii MSA/baseline/M2.nii MSA/followup/M1.nii")
    scans, findings = read(tmp_path)
    assert [subject for subject, _, _ in scans] == ["M1", "M2", "M1", "PD01", "PD01", "PD02"]
    assert "error" not in findings
    touch(tmp_path, "MSA/PD02_followup.nii")
    assert "PD02 is listed with several diagnoses" in read(tmp_path)[1]


def test_a_path_to_a_patients_dicom_folder_is_one_scan(tmp_path):
    touch(tmp_path, "P1/ct/1.dcm P1/pet/1.dcm")
    (sheet := tmp_path / "paths.csv").write_text("id,path,dx\nP1,P1,PD")
    assert read(sheet) == ([("P1", "P1", "PD")], "")


def test_a_class_is_no_bids_label(tmp_path):
    touch(tmp_path, "sub-acute/a.nii sub-acute/b.nii old/2020/sub-3/pet.nii")
    assert [subject for subject, _, _ in read(tmp_path)[0]] == ["sub-3", "a", "b"]


def test_paths_stand_in_for_ids(tmp_path):
    paths = ["P1/pet.nii", "P2_baseline.nii", "P2_followup.nii"]
    touch(tmp_path, " ".join(paths))
    (sheet := tmp_path / "paths.csv").write_text("path,dx\n" + ",PD\n".join([*paths, ""]))
    assert [subject for subject, _, _ in read(sheet)[0]] == ["P1", "P2", "P2"]


def test_a_folder_of_bare_scans_is_refused_once(tmp_path):
    touch(tmp_path, "a.nii b.nii c.nii")
    (finding,) = read(tmp_path)[1].splitlines()
    assert "Nothing gives these scans' diagnoses" in finding
