"""From whatever the user names as a source to a `Cohort`."""

from collections.abc import Collection
from pathlib import Path

from data_tools.base.findings import Finding, RefusalError
from data_tools.cohort import diagnoses, labels
from data_tools.cohort.listing import (
    SIMULATED_MARKER,
    Cohort,
    CohortScan,
    Listing,
    Row,
    as_dropped,
    is_simulated,
)
from data_tools.cohort.locating import list_source
from data_tools.settings import DataSettings


def read_cohort(source: Path, settings: DataSettings, *, ignore: Collection[Path] = ()) -> Cohort:
    """Read the labelled scans of a sheet or folder.

    Parameters
    ----------
    source : Path
        A sheet, a folder for each class, or a BIDS folder.
    settings : DataSettings
        The config's ``data`` section. A class that no row has is for the caller to judge.
    ignore : collection of Path
        Scans known to be unlabelled, which therefore need no row.

    Returns
    -------
    Cohort
        Problems are among its findings, and are not raised.
    """
    try:
        listing = list_source(source, settings, "required", {scan.resolve() for scan in ignore})
    except RefusalError as error:
        return Cohort((), error.findings)
    rows = listing.standing
    listing.findings += _interpret_labels(rows, settings, str(source))
    labels.check_ids(rows)
    labels.check_filled(rows)
    labels.check_agreement(rows)
    labels.check_repeats(rows)
    listing.findings += labels.lookalike_ids(rows, str(source))
    listing.findings += labels.repeated_subjects(rows, str(source))
    return _cohort(source, listing, settings)


def read_partly_labelled(source: Path, settings: DataSettings) -> Cohort:
    """Read scans of which any number, or none, have a diagnosis.

    Parameters
    ----------
    source : Path
        A sheet, a BIDS folder, or any folder of scans. Subfolders that are named after the
        classes or the controls give their scans that label.
    settings : DataSettings
        The config's ``data`` section, with the model's classes.

    Returns
    -------
    Cohort
        A scan without a label has an empty diagnosis and the role ``undiagnosed``.
    """
    try:
        listing = list_source(source, settings, "optional", set())
    except RefusalError as error:
        return Cohort((), error.findings)
    rows = listing.standing
    listing.findings += _interpret_labels(rows, settings, str(source))
    for row in rows:
        if row.role == "undiagnosed":
            row.diagnosis = ""
    labels.check_ids(rows)
    labels.check_agreement(rows)
    labels.check_repeats(rows)
    return _cohort(source, listing, settings)


def read_unlabelled(source: Path, settings: DataSettings) -> Cohort:
    """Read every scan in a folder, or those of a sheet, without any diagnosis."""
    try:
        listing = list_source(source, settings, "ignored", set())
    except RefusalError as error:
        return Cohort((), error.findings)
    # A row that has a path needs no ID, but nothing finds the scan of one that has neither.
    labels.check_ids([row for row in listing.standing if not row.file and not row.findings])
    return _cohort(source, listing, settings)


def _interpret_labels(rows: list[Row], settings: DataSettings, where: str) -> list[Finding]:
    """Give each row its label's one spelling and its role."""
    findings = labels.unused_mappings(rows, settings.class_map)
    labels.tidy(rows, settings)
    roles = diagnoses.roles_of((row.diagnosis for row in rows), settings)
    for row in rows:
        row.role = roles[row.diagnosis]
    return findings + diagnoses.check_lookalikes(roles, settings, where)


def _cohort(source: Path, listing: Listing, settings: DataSettings) -> Cohort:
    rows = listing.rows
    for row in rows:
        if row.withdrawn:
            row.file = None  # or the row that corrects it would seem to list a copy
    of_rows = [finding for row in rows for finding in row.findings]
    if settings.drop_refused:
        of_rows = as_dropped(of_rows)
    folder = source if source.is_dir() else source.parent
    files = [row.file for row in rows if row.file]
    return Cohort(
        scans=tuple(_scan_of(row, row.file) for row in rows if row.file and not row.findings),
        findings=(*of_rows, *listing.findings),
        simulated=(folder / SIMULATED_MARKER).exists() or is_simulated(files),
        refused=tuple(row for row in rows if row.findings),
        columns=listing.columns,
        unused_columns=listing.unused_columns,
        disease_columns=listing.disease_columns,
    )


def _scan_of(row: Row, file: Path) -> CohortScan:
    return CohortScan(
        subject=row.subject,
        path=row.path,
        file=file,
        diagnosis=row.diagnosis,
        site=row.site or None,
        fold=row.fold or None,
        role=row.role,
        covariates=dict(row.covariates),
    )
