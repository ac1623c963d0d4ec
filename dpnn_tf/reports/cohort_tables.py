"""Who was studied: Table 1, the flow from the sheet, and what became of each diagnosis."""

from collections.abc import Iterator

import pandas as pd

from data_tools.records.index import Flow
from dpnn_tf.reports.table_cells import WITHHELD, Table, is_too_few, p_value
from dpnn_tf.study.covariates import (
    POOLED,
    described_covariates,
    first_scans,
    pool_rare,
    title_of,
    unit_of,
)
from dpnn_tf.study.metrics import group_answers
from dpnn_tf.study.predictions import not_refused, of_the_classes
from dpnn_tf.study.results import Study
from dpnn_tf.study.significance import association_test


def participants_table(study: Study) -> Table:
    """Describe each diagnosis by its people's first scans. No figure is of fewer than five."""
    usable = not_refused(study.predictions)
    scans = usable[usable["role"] != "undiagnosed"]
    people = first_scans(scans)
    covariates, in_classes = described_covariates(people), people["role"] == "class"
    groups = [(name, scans[scans["diagnosis"] == name]) for name in study.description.classes]
    for name, of_group in scans[scans["role"] == "other"].groupby("diagnosis"):
        if not is_too_few(of_group["person"].nunique()):
            groups.append((name, of_group))
    members = [people.index.intersection(of_group.index) for _, of_group in groups]
    rows = [
        ["People", *(str(len(indices)) for indices in members), ""],
        ["Scans", *(str(len(of_group)) for _, of_group in groups), ""],
    ]
    for name, values in covariates.items():
        if not pd.api.types.is_numeric_dtype(values):
            values = pool_rare(values, people["person"])
        test = association_test(values[in_classes], people["diagnosis"][in_classes])
        for number, row in enumerate(_describe(name, [values[at] for at in members])):
            rows.append([*row, p_value(test) if number == 0 and test is not None else ""])
    return Table(
        "participants",
        "Participants",
        ["", *(name for name, _ in groups), "p"],
        rows,
        "Each person counts once, at their first scan. p compares the classes, by the "
        "Kruskal-Wallis or the chi-squared test. Figures of fewer than five people are withheld.",
    )


def flow_of(study: Study) -> Flow:
    """Count the rows that were left out of the scores, by reason."""
    context, table = study.description.context, study.predictions
    noted = context.flow if context else None
    if noted and not study.is_evaluation:
        return noted
    left_out = dict(noted.left_out) if noted else {}
    roles = not_refused(table)["role"]
    left_out["unreadable or failed a check"] = len(table) - len(roles) - sum(left_out.values())
    left_out["another diagnosis"] = int((roles == "other").sum())
    left_out["no diagnosis"] = int((roles == "undiagnosed").sum())
    return Flow(rows=len(table), left_out={why: count for why, count in left_out.items() if count})


def flow_start(study: Study) -> str:
    """Name what the flow begins with. Data of format 1 did not count the sheet's rows."""
    context = study.description.context
    is_whole = study.is_evaluation or (context and context.flow)
    return "Listed in the sheet or folder" if is_whole else "Prepared"


def flow_table(study: Study) -> Table:
    """Account for every row of the sheet."""
    flow = flow_of(study)
    rows = [[flow_start(study), str(flow.rows)]]
    rows += [[f"Not scored: {reason}", str(count)] for reason, count in flow.left_out.items()]
    rows.append(["Scored", str(len(study.scored))])
    return Table("flow", "From the sheet to the scores", ["", "Scans"], rows)


def answers_table(study: Study, shared: bool) -> Table:
    """Count each diagnosis's scans by their answer. If ``shared``, rare diagnoses are pooled."""
    table, classes = study.predictions, study.description.classes
    labelled = of_the_classes(table)
    groups = [(name, labelled[labelled["diagnosis"] == name]) for name in classes]
    others = table[table["role"] == "other"]
    names = pool_rare(others["diagnosis"], others["person"]) if shared else others["diagnosis"]
    groups += [(f"Other: {name}", rows) for name, rows in others.groupby(names)]
    groups.append(("No diagnosis", table[table["role"] == "undiagnosed"]))
    rows = []
    for name, scans in [*groups, ("All", table)]:
        answers = group_answers(scans, classes)
        indeterminate = answers.scans - answers.refused - sum(answers.given.values())
        counts = [answers.scans, *answers.given.values(), indeterminate, answers.refused]
        if answers.scans:
            rows.append([name, *map(str, counts)])
    note = "Scans by diagnosis and answer."
    if len(others):
        note += " For another diagnosis every answer is wrong, and indeterminate is right."
    headings = ["Diagnosis", "Scans", *(f"Answered {name}" for name in classes)]
    return Table("answers", "Answers", [*headings, "Indeterminate", "Refused"], rows, note)


def _describe(name: str, groups: list[pd.Series]) -> Iterator[list[str]]:
    """Give one covariate's rows, with a cell for each group's values."""
    title, known = title_of(name), [values.dropna() for values in groups]
    if pd.api.types.is_numeric_dtype(groups[0]):
        unit = f",{unit_of(name)}" if unit_of(name) else ""
        yield [f"{title}{unit}: mean (SD)", *map(_mean_and_spread, known)]
    else:
        levels = {level for values in known for level in values}
        for level in sorted(levels, key=lambda level: (level == POOLED, level)):
            yield [f"{title} {level}: n (%)", *(_share(values == level) for values in known)]
    if any(values.isna().any() for values in groups):
        yield [f"{title} not given: n", *(str(values.isna().sum()) for values in groups)]


def _mean_and_spread(values: pd.Series) -> str:
    if is_too_few(len(values)):
        return WITHHELD
    if not len(values):
        return ""
    decimals = 1 if values.abs().max() >= 2 else 3
    text = f"{values.mean():.{decimals}f} ({values.std():.{decimals}f})"
    return text.replace("-", "\N{MINUS SIGN}")


def _share(is_level: pd.Series) -> str:
    if is_too_few(len(is_level)):
        return WITHHELD
    return f"{is_level.sum()} ({100 * is_level.mean():.0f})" if len(is_level) else ""
