import random

import pytest

from data_tools.cohort import read_cohort
from data_tools.settings import DataSettings

NUMBERS = range(1, 19)


def refused(read_columns, subjects, paths, **settings):
    columns = {"subject": subjects, "path": paths, "dx": ["PD"] * len(paths)}
    cohort = read_columns(columns, **settings)
    assert all("bears the ID" in row.findings[0].problem for row in cohort.refused)
    return [row.subject for row in cohort.refused]


@pytest.mark.parametrize(
    ("subject", "path"),
    [
        ("PD_{:02}", "scans/PD_{:02}.nii"),
        ("PD-{}", "PD{:03}_fdg.nii.gz"),
        ("P{:02}", "swP{:02}.nii"),
        ("P{:02}", "P{:02}/pet.nii"),
        ("sub-{}", "bwsrsub-{}_lesion.nii"),
        ("{:03}", "{:03}.nii"),
        ("{}", "sub-{:02}_pet.nii"),
        ("10{:02}", "fdg_10{:02}.nii"),
    ],
)
def test_slipped_and_swapped_paths_are_refused(read_columns, subject, path):
    subjects, paths = ([form.format(number) for number in NUMBERS] for form in (subject, path))
    assert refused(read_columns, subjects, paths) == []
    slipped = paths[1:] + paths[:1]
    assert refused(read_columns, subjects, slipped) == subjects
    assert refused(read_columns, subjects, slipped, trust_paths=True) == []
    paths[3], paths[9] = paths[9], paths[3]
    assert refused(read_columns, subjects, paths) == [subjects[3], subjects[9]]


def test_a_swap_among_files_that_are_otherwise_numbered_as_their_ids(read_columns):
    paths = [f"scan_{number:03}.nii" for number in (2, 1, *NUMBERS[2:])]
    assert refused(read_columns, list(map(str, NUMBERS)), paths) == ["1", "2"]


@pytest.mark.parametrize("subject", ["{}", "{:03}", "N{:02}", "S{}"])
@pytest.mark.parametrize(
    "paths",
    [
        [f"scan_{number + 1:03}.nii" for number in NUMBERS],
        [f"scan_{number:03}.nii" for number in random.Random(0).sample(NUMBERS, 18)],
        [f"scan_{number + (number > 9):03}.nii" for number in NUMBERS],
        [f"{label}/{number}.nii" for label in ("PD", "MSA", "PSP") for number in range(1, 7)],
        [f"S{number % 2 + 1}/2021-03-{19 - number:02}.nii" for number in NUMBERS],
    ],
    ids=["from 2", "shuffled", "with a gap", "by class", "by site and day"],
)
def test_files_that_are_numbered_otherwise_are_accepted(read_columns, subject, paths):
    assert refused(read_columns, [subject.format(number) for number in NUMBERS], paths) == []


@pytest.mark.parametrize("subject", ["{}", "PD_{:02}"])
def test_follow_ups_are_accepted(read_columns, subject):
    subjects = [subject.format(number) for number in (1, 2, 3)] * 2
    paths = [f"{name}_{at // 3 + 1}.nii" for at, name in enumerate(subjects)]
    assert refused(read_columns, subjects, paths) == []


def test_the_stroke_cohort_draws_no_finding(shared_data):
    cohort = read_cohort(shared_data / "stroke" / "labels.csv", DataSettings(modality="generic"))
    assert (len(cohort.scans), cohort.findings) == (670, ())
