"""The table that every method writes, and that metrics and reports are computed from."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from data_tools.base.tables import read_table
from data_tools.cohort.headings import COVARIATES
from data_tools.cohort.spelling import subject_key

PREDICTIONS_FILE = "predictions.csv"

_LEADING = ("subject", "path", "diagnosis", "fold", "predicted")
_TRAILING = ("status", "site", "message", "role", "person")
_WRITTEN_FLOAT = re.compile(r"-?(0|[1-9]\d*)\.\d+|-?\d(\.\d+)?e[+-]\d\d+")


def probability_columns(classes: Sequence[str]) -> list[str]:
    """Name the column of each class's probability."""
    return [f"p_{name}" for name in classes]


def covariate_column(heading: str) -> str:
    """Name a covariate's column: by its heading, unless that looks like ours or a formula."""
    is_taken = heading.casefold() in _LEADING + _TRAILING or heading.startswith(("p_", "sheet: "))
    return f"sheet: {heading}" if is_taken or not heading[0].isalnum() else heading


def covariate_columns(table: pd.DataFrame) -> list[str]:
    """List the covariates that a table has."""
    ours = _LEADING + _TRAILING
    return [name for name in table if name not in ours and not name.startswith("p_")]


def predictions_table(rows: Sequence[Mapping[str, Any]], classes: Sequence[str]) -> pd.DataFrame:
    """Make the table, with a row per scan.

    Text that a row lacks is empty, and numbers are NaN. A row's ``covariates`` become columns.
    Rows with one ``person`` may be of one person; by default the subjects' IDs decide that.
    """
    text = [*_LEADING, *_TRAILING]
    table = pd.DataFrame(rows, columns=[*_LEADING, *probability_columns(classes), *_TRAILING])
    table = table.astype(dict.fromkeys(text, object))
    table = table.fillna(dict.fromkeys(text, "") | {"role": "class"})
    table["person"] = _people(table["subject"], table["person"])

    covariates = pd.DataFrame([row.get("covariates", {}) for row in rows])
    usual = [name for name in COVARIATES if name in covariates]
    for heading in dict.fromkeys([*usual, *covariates]):
        values = covariates[heading]
        is_numeric = pd.api.types.is_numeric_dtype(values)
        table[covariate_column(heading)] = values.astype(float) if is_numeric else values.fillna("")
    return table


def read_predictions(folder: Path) -> pd.DataFrame:
    """Read a study's table, of any format."""
    file = folder / PREDICTIONS_FILE
    columns = pd.read_csv(file, nrows=0).columns
    table = read_table(file, [name for name in columns if not name.startswith("p_")])
    for name in covariate_columns(table):
        if all(_WRITTEN_FLOAT.fullmatch(cell) for cell in table[name] if cell):
            table[name] = table[name].replace("", "nan").astype(float)
    if "role" not in table:
        table["role"] = "class"
    if "person" not in table:
        table["person"] = _people(table["subject"], [""] * len(table))
    return table


def of_the_classes(table: pd.DataFrame) -> pd.DataFrame:
    """Leave out the scans of other diagnoses and of none, which have no right answer."""
    return table[table["role"] == "class"]


def not_refused(table: pd.DataFrame) -> pd.DataFrame:
    """Leave out the scans that have no probabilities."""
    return table[table["status"] != "refused"]


def as_arrays(table: pd.DataFrame, classes: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """Give the probabilities ``[scans, classes]`` and the index of each scan's diagnosis."""
    labels = np.array([classes.index(name) for name in table["diagnosis"]], int)
    return table[probability_columns(classes)].to_numpy(float), labels


def _people(subjects: pd.Series, stated: Sequence[str]) -> pd.Series:
    """Call each person by the alphabetically first of their IDs."""
    keys = [key or subject_key(subject) for subject, key in zip(subjects, stated, strict=True)]
    return subjects.groupby(np.array(keys, object)).transform("min")
