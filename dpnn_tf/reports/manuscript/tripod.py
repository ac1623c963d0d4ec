"""The items of TRIPOD+AI (Collins and others, BMJ 2024;385:e078378), in our own words."""

from collections.abc import Collection
from importlib import resources

import pandas as pd

from dpnn_tf.reports.table_cells import Table


def tripod_table(files: Collection[str], is_evaluation: bool) -> Table:
    """Say for each item which of ``files`` answer it, and what is left to the author."""
    with (resources.files("dpnn_tf.reports") / "templates" / "tripod.csv").open("rb") as file:
        items = pd.read_csv(file, dtype=str, keep_default_na=False)
    other_kind = "development" if is_evaluation else "evaluation"
    rows = []
    for item in items.itertuples():
        found = [name for name in item.files.split() if name in files]
        if item.only == other_kind:
            rows.append([item.item, item.topic, "", f"It applies only to {other_kind} studies."])
        elif not found:
            rows.append([item.item, item.topic, "", "All of it."])
        else:
            rows.append([item.item, item.topic, ", ".join(found), item.left or "Nothing."])
    headings = ["Item", "What to report", "Answered in", "Left to the author"]
    note = "Our summary of the items. Journals ask for the published checklist's own form."
    return Table("tripod-ai", "TRIPOD+AI", headings, rows, note, len(headings))
