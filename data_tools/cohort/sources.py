"""From whatever the user names as a source to a `Cohort`."""

from collections import Counter
from collections.abc import Collection
from pathlib import Path

from data_tools.base.findings import Finding, RefusalError, refusal
from data_tools.cohort import diagnoses, folders, labels, matching
from data_tools.cohort.cells import TEXT_SUFFIXES, WORKBOOK_SUFFIXES
from data_tools.cohort.listing import SIMULATED_MARKER, Cohort, CohortScan, Row, as_dropped, some_of
from data_tools.cohort.sheets import read_sheet
from data_tools.scan.reading.files import find_scans, is_hidden, is_image, scans_among
from data_tools.settings import DataSettings

Listing = tuple[list[Row], list[Finding]]

_BIDS_SHEET = "participants.tsv"


def read_cohort(source: Path, settings: DataSettings, *, ignore: Collection[Path] = ()) -> Cohort:
    """The labelled scans of a sheet or folder. Problems are returned as findings, not raised.

    ``ignore`` are scans known to be unlabelled, which therefore need no row.
    """
    try:
        rows, findings = _list(source, settings, {scan.resolve() for scan in ignore}, labelled=True)
    except RefusalError as error:
        return Cohort((), error.findings)
    findings += labels.unused_mappings(rows, settings.class_map)
    labels.tidy(rows, settings)
    roles = diagnoses.roles_of((row.diagnosis for row in rows), settings)
    for row in rows:
        row.role = roles[row.diagnosis]
    findings += diagnoses.check_lookalikes(roles, settings, str(source))
    labels.check_labels(rows)
    labels.check_repeats(rows)
    findings += labels.lookalike_ids(rows, str(source))
    scans_of = Counter(row.subject for row in rows if not row.findings)
    if repeated := [subject for subject, count in scans_of.items() if count > 1]:
        problem = f"These subjects have several scans: {some_of(repeated)}."
        remedy = "All are used, and a subject's scans share a fold."
        findings.append(Finding(str(source), problem, remedy, "advice"))
    return _cohort(source, rows, findings, settings)


def read_unlabelled(source: Path, settings: DataSettings) -> Cohort:
    """Every scan in a folder, or those of a sheet, which needs no diagnosis."""
    try:
        rows, findings = _list(source, settings, set(), labelled=False)
    except RefusalError as error:
        return Cohort((), error.findings)
    for row in rows:
        row.diagnosis = row.fold = ""
    return _cohort(source, rows, findings, settings)


def _cohort(
    source: Path, rows: list[Row], findings: list[Finding], settings: DataSettings
) -> Cohort:
    of_rows = [finding for row in rows for finding in row.findings]
    around = {folder for row in rows if row.file for folder in row.file.absolute().parents}
    around.add(source if source.is_dir() else source.parent)
    return Cohort(
        scans=tuple(
            CohortScan(
                r.subject, r.path, r.file, r.diagnosis, r.site or None, r.fold or None, r.role
            )
            for r in rows
            if r.file and not r.findings
        ),
        findings=(*(as_dropped(of_rows) if settings.drop_refused else of_rows), *findings),
        simulated=any((folder / SIMULATED_MARKER).exists() for folder in around),
        refused=tuple(row for row in rows if row.findings),
    )


def _list(source: Path, settings: DataSettings, ignore: set[Path], *, labelled: bool) -> Listing:
    try:
        if not source.exists():
            raise refusal(source, "There is no such sheet or folder.", "Correct the path.")
        if not source.is_dir():
            rows, findings = _from_sheet(source, settings, ignore, labelled)
        elif labelled:
            rows, findings = _from_folder(source, settings, ignore)
        else:
            is_bids = (source / "dataset_description.json").exists()
            fdg = settings.modality == "fdg"
            scans = folders.bids_scans(source, fdg_only=fdg) if is_bids else find_scans(source)
            rows, findings = [folders.row_of(scan, source) for scan in scans], []
    except OSError as error:
        raise refusal(
            error.filename or source, f"It cannot be read: {error.strerror}.", "Check the path."
        ) from error
    if not rows:
        raise refusal(source, "No scans were found in it.", "Give NIfTI, Analyze or DICOM scans.")
    return rows, findings


def _from_folder(folder: Path, settings: DataSettings, ignore: set[Path]) -> Listing:
    if (folder / _BIDS_SHEET).is_file():
        return _from_sheet(folder / _BIDS_SHEET, settings, ignore, labelled=True)
    scans = [scan for scan in find_scans(folder) if scan.resolve() not in ignore]
    rows, findings = folders.rows_by_class(folder, scans)
    # The folders beside a cohort's sheet, such as scans/ and unlabelled/, are no classes.
    classes = {labels.normalised(row.diagnosis) for row in rows} - {""}
    for sheet in sorted(folder.iterdir()):
        if sheet.suffix.lower() in TEXT_SUFFIXES + WORKBOOK_SUFFIXES and not is_hidden(sheet.name):
            try:
                listed = read_sheet(sheet, settings, labelled=True).rows
            except RefusalError:
                continue
            if classes.isdisjoint(labels.normalised(row.diagnosis) for row in listed):
                raise refusal(
                    folder,
                    f"Its folders are not named after the diagnoses in {sheet.name}.",
                    f"Give {sheet} as the source, or move it away if the folders are the classes.",
                )
    return rows, findings


def _from_sheet(path: Path, settings: DataSettings, ignore: set[Path], labelled: bool) -> Listing:
    sheet = read_sheet(path, settings, labelled=labelled)
    rows, folder = sheet.rows, _scans_folder(path, settings.scans if labelled else None)
    if not rows:
        raise refusal(path, "It has a header and no rows.", "Add a row for each scan.")
    if "path" in sheet.columns:
        matching.locate_by_path(rows, folder)
        if "subject" not in sheet.columns:
            for row in rows:
                row.subject = folders.subject_of(Path(Path(row.path.replace("\\", "/")).name))
        return rows, _unlisted_neighbours(path, rows, ignore) if labelled else []
    if path.name == _BIDS_SHEET and any(entry.is_dir() for entry in folder.glob("sub-*")):
        scans = folders.bids_scans(folder, fdg_only=settings.modality == "fdg")
        rows = folders.locate_in_bids(rows, folder, scans)
    else:
        scans = find_scans(folder)
        matching.locate_by_id(rows, folder, scans)
    return rows + (_rows_for_orphans(path, rows, folder, scans, ignore) if labelled else []), []


def _scans_folder(sheet: Path, stated: str | None) -> Path:
    if stated is None:
        return sheet.parent
    for folder in (sheet.parent / stated, Path(stated).expanduser()):
        if folder.is_dir():
            return folder
    raise refusal(
        "data.scans",
        f"There is no folder {stated}, beside the sheet or here.",
        "Correct the path.",
    )


def _rows_for_orphans(
    sheet: Path, rows: list[Row], folder: Path, scans: list[Path], ignore: set[Path]
) -> list[Row]:
    finder = matching.IdFinder(row.subject for row in rows)
    orphans = []
    for scan in scans:
        if not finder.in_path(scan.relative_to(folder)) and scan.resolve() not in ignore:
            orphans.append(Row(str(scan), path=scan.relative_to(folder).as_posix()))
            orphans[-1].subject = orphans[-1].path
            orphans[-1].refuse(
                f"This scan has no row in {sheet.name}.",
                "Add its row, move it away, or leave it out with `--set data.drop_refused=true`.",
            )
    return orphans


def _unlisted_neighbours(sheet: Path, rows: list[Row], ignore: set[Path]) -> list[Finding]:
    """Scans that lie beside the listed ones. A sheet of paths may well mean to leave them out."""
    listed = [row.file for row in rows if row.file]
    known = ignore | {file.resolve() for file in listed}
    unlisted = []
    for folder in sorted({file.parent for file in listed}):
        entries = [entry for entry in folder.iterdir() if not is_hidden(entry.name)]
        unlisted += scans_among(folder, list(filter(is_image, entries)))
    for folder in sorted({file.parent for file in listed if file.is_dir()}):
        unlisted += [scan for scan in find_scans(folder) if scan.parent == folder and scan.is_dir()]
    names = [scan.name for scan in unlisted if scan.resolve() not in known]
    problem = f"{len(names)} scans beside the listed ones have no row: {some_of(names, 50)}."
    return [Finding(str(sheet), problem, "Add rows if they belong.", "advice")] if names else []
