"""The worklist as a table to save."""

from collections.abc import Iterable

import pandas as pd

from data_tools.scan.reading.identity import Identity
from dpnn_tf.app.worklist import Entry
from dpnn_tf.study.predictions import probability_columns
from serving.card import ModelCard


def answer_in_words(entry: Entry, card: ModelCard) -> str:
    """Say where a scan stands. Only an answered one gets a class."""
    if entry.is_pending:
        return "Being read"
    if entry.question:
        return f"Its {entry.question.option} must be stated"
    if entry.answer.status == "ok":
        return card.answer_in_words(str(entry.answer.predicted))
    return "No answer" if entry.answer.status == "indeterminate" else "Not classified"


def worklist_table(entries: Iterable[Entry], card: ModelCard) -> pd.DataFrame:
    """Tabulate every scan: whose it is, the answer in words, and the columns of `dpnn predict`."""
    probabilities = probability_columns(card.classes)
    rows = []
    for entry in entries:
        answer = entry.answer
        row = vars(answer.identity or Identity()) | {"path": answer.path}
        row["answer"] = answer_in_words(entry, card)
        if not entry.is_pending and not entry.question:
            row.update(status=answer.status, predicted=answer.predicted, message=answer.message)
            row.update(zip(probabilities, answer.probabilities.values(), strict=False))
        rows.append(row)
    whose = list(vars(Identity()))
    columns = [*whose, "answer", "path", "status", "predicted", *probabilities, "message"]
    return pd.DataFrame(rows, columns=columns)
