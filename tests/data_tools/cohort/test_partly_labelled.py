import pytest

from data_tools.cohort import read_partly_labelled
from data_tools.settings import DataSettings

CLASSES = ["PD", "MSA", "PSP"]
NONE = ("", "undiagnosed")


@pytest.fixture
def read(tmp_path):
    def read(names):
        for name in names.split():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).touch()
        return read_partly_labelled(tmp_path, DataSettings(classes=CLASSES))

    return read


def summary(cohort):
    assert not cohort.findings
    return [(scan.subject, scan.diagnosis, scan.role) for scan in cohort.scans]


def test_a_sheet_with_some_diagnoses_or_none(read_columns):
    cohort = read_columns(
        {"dx": ["pd", "", "unknown", "HC"]}, read_partly_labelled, classes=CLASSES
    )
    expected = [("P01", "PD", "class"), ("P02", *NONE), ("P03", *NONE), ("P04", "HC", "other")]
    assert summary(cohort) == expected
    cohort = read_columns({"Age": ["60"] * 4}, read_partly_labelled, classes=CLASSES)
    assert summary(cohort)[0] == ("P01", *NONE)
    assert cohort.scans[0].covariates == {"age": 60}


def test_a_plain_folder(read):
    cohort = read("AD/1.dcm P1_baseline.nii P1_followup.nii P2/visit1.nii P2/visit2.nii x/1.nii")
    assert sorted(summary(cohort)) == [
        (who, *NONE) for who in ("AD", "P1", "P1", "P2", "P2", "x/1")
    ]


def test_folders_named_after_diagnoses_give_labels(read):
    cohort = read("AD/a.nii Controls/b.nii PD07/c.nii misc/d.nii pd/e.nii")
    assert summary(cohort) == [
        *[("a", "AD", "other"), ("b", "Controls", "other")],
        *[("PD07/c", *NONE), ("misc/d", *NONE), ("e", "PD", "class")],
    ]
    assert "spelling of MSA?" in read("MSA-C/f.nii").findings[0].problem


def test_bids_with_and_without_participants(read, tmp_path):
    cohort = read("dataset_description.json sub-1/sub-1_pet.nii sub-2/sub-2_pet.nii sub-2/T1w.nii")
    assert summary(cohort) == [("sub-1", *NONE), ("sub-2", *NONE)]
    (tmp_path / "participants.tsv").write_text("participant_id\tgroup\nsub-1\tPD")
    assert summary(read("")) == [("sub-1", "PD", "class"), ("sub-2", *NONE)]


def test_a_sheet_that_is_passed_over_is_named(read, tmp_path):
    (tmp_path / "labels.csv").write_text("id,dx\na,PD")
    assert "labels.csv were not read" in read("scans/a.nii").findings[0].problem
