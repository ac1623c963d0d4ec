"""Gathering the files of manuscript/, and writing them without losing an author's changes."""

import hashlib
from pathlib import Path

import pandas as pd

from data_tools.base.ledger import Ledger
from data_tools.base.output import atomic, delete_partial_files
from data_tools.base.tables import table_text
from dpnn_tf import wording
from dpnn_tf.reports import cohort_tables, score_tables
from dpnn_tf.reports.drawing import Chart
from dpnn_tf.reports.manuscript import MANUSCRIPT_FOLDER, figures
from dpnn_tf.reports.manuscript.maps import map_files, shareable_means
from dpnn_tf.reports.manuscript.tripod import tripod_table
from dpnn_tf.reports.study_notices import confounding_notice
from dpnn_tf.reports.study_report import ClassPictures, StudyReport
from dpnn_tf.reports.table_cells import Table, is_too_few

_PREFACE = (
    "For research use only. This folder holds aggregates alone: no ID, path or date, and no mean, "
    "rate or map of fewer than five people. Counts are given however small they are."
)


def write_manuscript(report: StudyReport) -> Path:
    """Write a study's or a comparison's manuscript/, and return its path."""
    study = report.study
    means = shareable_means(study, report.maps)
    charts = _charts(report)
    if means:
        charts += figures.map_figures(ClassPictures.of(means, study.description))
    files = {"methods.md": (_methods(report), "The methods section.")}
    for table in _tables(report):
        files[f"table-{table.name}.csv"] = _csv(table), f"{table.title}. {table.note}"
    for chart in charts:
        files[f"figure-{chart.name}.svg"] = chart.svg, f"{chart.title}. {chart.note}"
    files |= map_files(study, means)
    checklist = tripod_table(files, study.is_evaluation)
    files[f"{checklist.name}.csv"] = _csv(checklist), f"{checklist.title}. {checklist.note}"

    contents = {name: content for name, (content, _) in files.items()}
    contents["README.md"] = _readme(report, {name: words for name, (_, words) in files.items()})
    return _save(contents, report.folder)


def _has_scores(report: StudyReport) -> bool:
    people = report.study.scored["person"].nunique()
    return people > 0 and not is_too_few(people)


def _tables(report: StudyReport) -> list[Table]:
    study = report.study
    tables = [
        cohort_tables.participants_table(study),
        cohort_tables.flow_table(study),
        cohort_tables.answers_table(study, shared=True),
    ]
    if _has_scores(report):
        tables += [
            score_tables.overall_table(report.studies, shared=True),
            score_tables.class_table(report.studies, shared=True),
            score_tables.confusion_table(study),
            score_tables.calibration_table(study),
            score_tables.confounding_table(study),
            score_tables.subgroup_table(study),
        ]
        if report.comparison:
            rare = study.scored.groupby("diagnosis")["person"].nunique().map(is_too_few)
            tables.append(score_tables.difference_table(report.comparison, rare.index[rare]))
    return [table for table in tables if table.rows]


def _charts(report: StudyReport) -> list[Chart]:
    charts: list[Chart | None] = [figures.flow_figure(report.study)]
    if _has_scores(report):
        charts += [figures.confusion_figure(report.study), *report.curves, *report.overlaid]
        charts += [figures.subgroup_figure(report.study), *report.learning]
    return [chart for chart in charts if chart]


def _csv(table: Table) -> bytes:
    """Write the headings as a row, to be escaped too, and the mark by which Excel knows UTF-8."""
    cells = pd.DataFrame([table.headings, *table.rows]).rename(columns=str)
    _, _, text = table_text(cells).partition("\n")
    return text.encode("utf-8-sig", errors="replace")


def _methods(report: StudyReport) -> bytes:
    parts = ["# Methods", *(f"## {heading}\n\n{text}" for heading, text in report.methods)]
    return _markdown(parts)


def _readme(report: StudyReport, captions: dict[str, str]) -> bytes:
    parts = ["# Figures, tables and methods", _PREFACE]
    if any(study.description.simulated for study in report.studies.values()):
        parts.append(f"**{wording.SIMULATED}**")
    if report.comparison:
        parts.append(f"What names no method is of “{report.comparison.methods[0]}”.")
    if _has_scores(report) and (notice := confounding_notice(report.study)):
        parts.append(notice.text)
    parts.append("\n".join(f"- `{name}`: {words.strip()}" for name, words in captions.items()))
    return _markdown(parts)


def _markdown(parts: list[str]) -> bytes:
    """Join paragraphs, in which a user's text opens no tag, link or image."""
    text = "\n\n".join(parts).replace("<", "&lt;").replace("](", "]\\(")
    return f"{text}\n".encode(errors="replace")


def _save(contents: dict[str, bytes], study_folder: Path) -> Path:
    """Write the files that have something new, and delete ours that no longer belong."""
    folder, written = study_folder / MANUSCRIPT_FOLDER, Ledger(study_folder)
    folder.mkdir(exist_ok=True)
    delete_partial_files(folder)
    for file in list(folder.iterdir()):
        if file.name not in contents and written.current(f"{MANUSCRIPT_FOLDER}/{file.name}"):
            file.unlink()
    for name, content in contents.items():
        entry = f"{MANUSCRIPT_FOLDER}/{name}"
        latest = [version.sha256 for version in written.versions.get(entry, [])[-1:]]
        is_same = latest == [hashlib.sha256(content).hexdigest()]
        if is_same and written.was_changed(entry):
            continue  # The author's version is of these very results.
        if (folder / name).is_file() and (folder / name).read_bytes() == content:
            continue  # Windows cannot replace a table that is open in Excel.
        with atomic(folder / name) as partial:
            partial.write_bytes(content)
    return folder
