"""Which scans are to be quantified, and which scans of a source are healthy controls."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from nibabel.spatialimages import SpatialImage

from data_tools.base.findings import Finding, RefusalError, refusal
from data_tools.base.shell import command_line
from data_tools.cohort import (
    Cohort,
    CohortScan,
    is_control,
    read_partly_labelled,
    read_unlabelled,
)
from data_tools.cohort.diagnoses import names_a_disease
from data_tools.cohort.listing import is_simulated, some_of
from data_tools.cohort.tables import is_sheet, sheets_in, tables_in
from data_tools.scan.reading.files import find_scans, name_to_show
from data_tools.scan.reading.loading import Scan
from data_tools.settings import DataSettings


@dataclass(frozen=True)
class ListedScan:
    """A scan to quantify, or the reason why something that the user named is none."""

    path: str
    name: str
    """The subject if a sheet gave one, and otherwise made from the path."""
    scan: Scan | RefusalError
    age: float | None = None
    simulated: bool = False


def age_of(scan: CohortScan) -> float | None:
    """Return the person's age in years, if the sheet gave one."""
    age = scan.covariates.get("age")
    return None if age is None else float(age)


def list_scans(
    sources: Iterable[str | Path | SpatialImage], settings: DataSettings
) -> tuple[list[ListedScan], list[Finding]]:
    """List images, files, and the scans of folders and sheets, each once; and give any advice."""
    listed: dict[object, ListedScan] = {}
    advice: list[Finding] = []
    for number, source in enumerate(sources, start=1):
        if isinstance(source, SpatialImage):
            found = [ListedScan(source.get_filename() or "", f"image {number}", source)]
        elif is_sheet(Path(source)):
            cohort = read_unlabelled(Path(source), settings)
            found = list(_in_sheet(Path(source), cohort))
            advice += [finding for finding in cohort.findings if finding.severity == "advice"]
        else:
            found = _at_path(Path(source))
        for item in found:
            key = item.scan.resolve() if isinstance(item.scan, Path) else len(listed)
            if key not in listed or item.age is not None:
                listed[key] = item
    return list(listed.values()), advice


def _at_path(path: Path) -> list[ListedScan]:
    """List the scans at a path. A folder without any is listed itself, to be refused later."""
    try:
        files = find_scans(path)
    except RefusalError as error:
        return [ListedScan(str(path), path.name, error)]
    return [
        ListedScan(str(file), name_to_show(file.absolute()), file, simulated=is_simulated([file]))
        for file in files or [path]
    ]


def _in_sheet(sheet: Path, cohort: Cohort) -> Iterator[ListedScan]:
    for scan in cohort.scans:
        yield ListedScan(str(scan.file), scan.subject, scan.file, age_of(scan), cohort.simulated)
    for row in cohort.refused:
        yield ListedScan(row.path or row.where, row.subject, RefusalError(*row.findings))
    if errors := _errors_of_whole(cohort):
        yield ListedScan(str(sheet), sheet.name, RefusalError(*errors))


def list_controls(source: Path, settings: DataSettings) -> Cohort:
    """List the healthy people of a sheet or folder. Raises `RefusalError` if there are none.

    Where the source gives diagnoses, they are those labelled as in ``data.controls``; where it
    gives none, they are everyone.
    """
    cohort = read_partly_labelled(source, settings)
    if source.is_dir() and _labels_in(cohort) <= {""}:
        cohort = _with_diagnoses_beside(source, cohort, settings)
    if errors := _errors_of_whole(cohort):
        raise RefusalError(*errors)
    labels = _labels_in(cohort)
    healthy = {label for label in labels if is_control(label, settings)}
    if labels <= {""}:
        _refuse_unread_diagnoses(source, cohort)
        healthy = labels
    if not healthy:
        raise refusal(
            source,
            f"None of its labels ({some_of(sorted(labels - {''}))}) is known to mean healthy.",
            "Name the controls' label: `--set 'data.controls=[LABEL]'`.",
        )
    scans = list(cohort.scans)
    refused = [row for row in cohort.refused if row.diagnosis in healthy]
    findings = [finding for row in refused for finding in row.findings]
    findings += [finding for finding in cohort.findings if finding.severity == "advice"]
    if others := labels - healthy:
        names = some_of(sorted(label or "no diagnosis" for label in others))
        problem = f"Only those labelled {some_of(sorted(healthy))} are controls, and not: {names}."
        findings.append(Finding(str(source), problem, "", "advice"))
    return replace(
        cohort,
        scans=tuple(scan for scan in scans if scan.diagnosis in healthy),
        findings=tuple(findings),
        refused=tuple(refused),
    )


def _labels_in(cohort: Cohort) -> set[str]:
    return {scan.diagnosis for scan in cohort.scans} | {row.diagnosis for row in cohort.refused}


def _with_diagnoses_beside(folder: Path, unlabelled: Cohort, settings: DataSettings) -> Cohort:
    """Before all of a folder is taken for healthy, heed a sheet in it and its subfolders' names."""
    sheets = sheets_in(folder)
    for sheet in sheets:
        if sheet.suffix.lower() != ".txt":  # more likely a note than a sheet
            _refuse_if_unreadable(sheet)
    read = {sheet.name: read_partly_labelled(sheet, settings) for sheet in sheets}
    labelled = {name: cohort for name, cohort in read.items() if _labels_in(cohort) - {""}}
    if len(labelled) > 1:
        problem = f"Several sheets in it give diagnoses: {some_of(sorted(labelled))}."
        raise refusal(folder, problem, "Give one of them as --controls.")
    if labelled:
        (cohort,) = labelled.values()
        return cohort
    for name, cohort in read.items():
        _refuse_unread_diagnoses(folder / name, cohort)
    # A folder of one scan may bear someone's initials.
    sizes = Counter(scan.path.partition("/")[0] for scan in unlabelled.scans)
    groups = [name for name, size in sizes.items() if size > 1]
    if ill := [name for name in groups if names_a_disease(name, settings)]:
        problem = f"It has folders that are named after diseases: {some_of(ill)}."
        raise refusal(folder, problem, "Give the controls' own folder, or a sheet that lists them.")
    return unlabelled


def _refuse_unread_diagnoses(sheet: Path, cohort: Cohort) -> None:
    """Refuse to take everyone for healthy if a column that was not read says otherwise."""
    if cohort.disease_columns:
        heading = cohort.disease_columns[0]
        choice = command_line([f"data.columns.diagnosis={heading}"])
        raise refusal(
            sheet,
            f"The column {heading!r} seems to name diseases, so not everyone may be healthy.",
            f"If it is the diagnosis, add `--set {choice}`. If not, delete it from the sheet.",
        )


def _refuse_if_unreadable(sheet: Path) -> None:
    """Refuse a sheet that cannot be opened, since it may say that some scans are of patients."""
    try:
        with tables_in(sheet):
            return
    except RefusalError as error:
        problem = "It may say which of the folder's scans are healthy."
        remedy = "If all of them are, move it away."
        raise RefusalError(*error.findings, Finding(str(sheet), problem, remedy)) from error


def _errors_of_whole(cohort: Cohort) -> list[Finding]:
    """Return the errors that concern the sheet or folder, and no single row."""
    of_rows = {finding for row in cohort.refused for finding in row.findings}
    return [f for f in cohort.findings if f.severity == "error" and f not in of_rows]
