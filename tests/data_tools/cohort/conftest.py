import csv

import pytest

from data_tools.cohort import read_cohort
from data_tools.settings import DataSettings


@pytest.fixture
def read_columns(tmp_path):
    """Write a CSV sheet from its columns, with a scan for each row, and read it."""

    def read(columns, reader=read_cohort, /, **settings):
        count = len(next(iter(columns.values())))
        subjects = columns.get("subject", [f"P{number:02}" for number in range(1, count + 1)])
        usual = {"subject": subjects, "path": [f"{subject}.nii" for subject in subjects]}
        columns = usual | columns
        for path in columns["path"]:
            (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / path).touch()
        with (tmp_path / "sheet.csv").open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([columns, *zip(*columns.values(), strict=True)])
        return reader(tmp_path / "sheet.csv", DataSettings(**settings))

    return read
