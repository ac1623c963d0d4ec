"""The covariates of a predictions table, as reports may describe them."""

import re

import pandas as pd

from data_tools.base.privacy import MIN_SUBJECTS_PER_GROUP
from dpnn_tf.study.metrics import NO_SITE
from dpnn_tf.study.predictions import covariate_columns

POOLED = "(rarer ones)"
"""Stands for the names that too few people have for them to be shared."""

_TITLES = {"age": "Age", "sex": "Sex", "duration": "Disease duration", "site": "Site"}
_DATE = re.compile(r"\w+[-./ ]+\w+[-./, ]+(19|20)\d\d|\d+[-./]\w+[-./]\d\d")
_TELL_THE_ORDER = ("scan_date", "duration", "age")


def title_of(column: str) -> str:
    """Name a covariate for a reader."""
    return _TITLES.get(column, column.removeprefix("sheet: "))


def unit_of(column: str) -> str:
    """Give what follows a covariate's value in a sentence."""
    return " years" if column in ("age", "duration") else ""


def described_covariates(table: pd.DataFrame) -> pd.DataFrame:
    """Select the site and each covariate that has a value and is no date. Blanks become NaN."""
    described = {}
    for name in covariate_columns(table):
        values = table[name].mask(table[name] == "")
        if values.notna().any() and not _holds_dates(values):
            described[name] = values
    if any(table["site"]):
        described["site"] = table["site"].replace("", NO_SITE)
    return pd.DataFrame(described, index=table.index)


def pool_rare(names: pd.Series, people: pd.Series) -> pd.Series:
    """Replace the names that fewer than five people have, since such text may identify them."""
    counts = people.groupby(names).nunique()
    return names.mask(names.isin(counts.index[counts < MIN_SUBJECTS_PER_GROUP]), POOLED)


def first_scans(table: pd.DataFrame) -> pd.DataFrame:
    """Keep each person's first scan: by date, else duration, else age, else the sheet's order."""
    is_repeated = table["person"].duplicated(keep=False)
    firsts = [_earliest(scans) for _, scans in table[is_repeated].groupby("person")]
    return table[~is_repeated | table.index.isin(firsts)]


def _earliest(scans: pd.DataFrame) -> int:
    known = [name for name in _TELL_THE_ORDER if name in scans]
    complete = [name for name in known if (scans[name].notna() & (scans[name] != "")).all()]
    return scans.sort_values(complete, kind="stable").index[0]


def _holds_dates(values: pd.Series) -> bool:
    if pd.api.types.is_numeric_dtype(values):
        return False
    names = values.dropna().unique()
    return 2 * sum(bool(_DATE.search(name)) for name in names) >= len(names)
