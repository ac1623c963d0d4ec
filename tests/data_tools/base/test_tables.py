import csv

import numpy as np
import pandas as pd
from hypothesis import example, given
from hypothesis import strategies as st

from data_tools.base.tables import read_table, write_table


@given(st.lists(st.text("=+-@'\"\t\r\n, 01Aü", max_size=5), min_size=1, max_size=6))
@example(["=1+1", "007", "NA", "None", "", "'x", "a\rb"])
def test_text_reads_back_and_is_never_a_formula(tmp_path_factory, subjects):
    file = tmp_path_factory.mktemp("tables") / "table.csv"
    numbers = np.resize([-1 / 3, np.nan], len(subjects))
    write_table(pd.DataFrame({"subject": subjects, "p": numbers}), file)
    table = read_table(file, ["subject"])
    assert list(table["subject"]) == [subject.replace("\r", "\n") for subject in subjects]
    np.testing.assert_array_equal(table["p"], numbers)
    with file.open(encoding="utf-8", newline="") as lines:
        assert not any(row[0].startswith(tuple("=+-@\t\r")) for row in csv.reader(lines))
