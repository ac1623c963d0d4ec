"""The table that every method writes, and that metrics and reports are computed from."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from data_tools.base.tables import read_table

PREDICTIONS_FILE = "predictions.csv"

_LEADING = ("subject", "path", "diagnosis", "fold", "predicted")
_TRAILING = ("status", "site", "message", "role")


def probability_columns(classes: Sequence[str]) -> list[str]:
    return [f"p_{name}" for name in classes]


def predictions_table(rows: Sequence[dict[str, object]], classes: Sequence[str]) -> pd.DataFrame:
    """One row per scan. Text that a row lacks is empty, and so are a refused scan's numbers."""
    table = pd.DataFrame(rows, columns=[*_LEADING, *probability_columns(classes), *_TRAILING])
    text = [*_LEADING, *_TRAILING]
    blanks = dict.fromkeys(text, "") | {"role": "class"}
    return table.astype(dict.fromkeys(text, object)).fillna(blanks)


def read_predictions(folder: Path) -> pd.DataFrame:
    table = read_table(folder / PREDICTIONS_FILE, _LEADING + _TRAILING)
    return table if "role" in table else table.assign(role="class")  # Format 1 had only classes.


def of_the_classes(table: pd.DataFrame) -> pd.DataFrame:
    """Leave out the scans of other diagnoses and of none, which have no right answer."""
    return table[table["role"] == "class"]


def as_arrays(table: pd.DataFrame, classes: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """Probabilities ``[scans, classes]`` and the index of each scan's diagnosis."""
    labels = np.array([classes.index(name) for name in table["diagnosis"]], int)
    return table[probability_columns(classes)].to_numpy(float), labels
