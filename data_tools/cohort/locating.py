"""Listing a sheet or folder, with the file of each row and the scans that have no row."""

from collections.abc import Iterator
from pathlib import Path

from data_tools.base.findings import Finding, RefusalError, refusal
from data_tools.cohort import folders, matching
from data_tools.cohort.header_search import Labels
from data_tools.cohort.listing import Listing, Row, some_of
from data_tools.cohort.owners import check_owners
from data_tools.cohort.sheets import read_sheet
from data_tools.cohort.spelling import normalised
from data_tools.cohort.tables import sheets_in
from data_tools.scan.reading.files import find_scans, is_hidden, is_image, scans_among
from data_tools.settings import DataSettings

_BIDS_SHEET = "participants.tsv"
_BIDS_DESCRIPTION = "dataset_description.json"


def list_source(source: Path, settings: DataSettings, labels: Labels, ignore: set[Path]) -> Listing:
    """List a source's rows, or raise `RefusalError`. The scans in ``ignore`` need no row."""
    try:
        if not source.exists():
            raise refusal(source, "There is no such sheet or folder.", "Correct the path.")
        if not source.is_dir():
            listing = _from_sheet(source, settings, labels, ignore)
        elif labels != "ignored" and (source / _BIDS_SHEET).is_file():
            listing = _from_sheet(source / _BIDS_SHEET, settings, labels, ignore)
        elif labels == "required":
            listing = _from_class_folders(source, settings, ignore)
        elif labels == "optional":
            listing = _from_any_folder(source, settings)
        else:
            listing = Listing(
                [folders.row_of(scan, source) for scan in _scans_in(source, settings)]
            )
    except OSError as error:
        raise refusal(
            error.filename or source, f"It cannot be read: {error.strerror}.", "Check the path."
        ) from error
    if not listing.rows:
        raise refusal(source, "No scans were found in it.", "Give NIfTI, Analyze or DICOM scans.")
    return listing


def _scans_in(folder: Path, settings: DataSettings) -> list[Path]:
    if (folder / _BIDS_DESCRIPTION).exists():
        return folders.bids_scans(folder, fdg_only=settings.modality == "fdg")
    return find_scans(folder)


def _from_class_folders(folder: Path, settings: DataSettings, ignore: set[Path]) -> Listing:
    scans = [scan for scan in find_scans(folder) if scan.resolve() not in ignore]
    listing = folders.list_class_folders(folder, scans)
    # The folders beside a cohort's sheet, such as scans/ and unlabelled/, are no classes.
    classes = {normalised(row.diagnosis) for row in listing.rows} - {""}
    for sheet, listed in _cohort_sheets_in(folder, settings):
        if classes.isdisjoint(normalised(row.diagnosis) for row in listed):
            raise refusal(
                folder,
                f"Its folders are not named after the diagnoses in {sheet.name}.",
                f"Give {sheet} as the source, or move it away if the folders are the classes.",
            )
    if settings.covariates:
        problem, remedy = "A folder has no columns to read.", "Give a sheet as the source."
        listing.findings.append(Finding("data.covariates", problem, remedy, "advice"))
    return listing


def _from_any_folder(folder: Path, settings: DataSettings) -> Listing:
    listing = folders.list_any_folder(folder, _scans_in(folder, settings), settings)
    if not any(row.diagnosis for row in listing.rows):
        for sheet, _ in _cohort_sheets_in(folder, settings):
            problem = f"The diagnoses in {sheet.name} were not read."
            remedy = f"To use them, give {sheet} as the source."
            listing.findings.append(Finding(str(folder), problem, remedy, "advice"))
    return listing


def _cohort_sheets_in(folder: Path, settings: DataSettings) -> Iterator[tuple[Path, list[Row]]]:
    """Yield each sheet in the folder that lists diagnoses, with its rows."""
    for sheet in sheets_in(folder):
        try:
            yield sheet, read_sheet(sheet, settings, "required").rows
        except RefusalError:
            continue


def _from_sheet(sheet: Path, settings: DataSettings, labels: Labels, ignore: set[Path]) -> Listing:
    listing = read_sheet(sheet, settings, labels)
    folder = _scans_folder(sheet, None if labels == "ignored" else settings.scans)
    if not listing.rows:
        raise refusal(sheet, "It has a header and no rows.", "Add a row for each scan.")
    if "path" in listing.columns:
        _follow_paths(listing, folder, settings)
        if labels != "ignored":
            listing.findings += _unlisted_neighbours(sheet, listing.rows, ignore)
        return listing
    is_bids = sheet.name == _BIDS_SHEET and any(entry.is_dir() for entry in folder.glob("sub-*"))
    if is_bids:
        scans = folders.bids_scans(folder, fdg_only=settings.modality == "fdg")
        listing.rows = folders.locate_in_bids(listing.rows, folder, scans)
    else:
        scans = find_scans(folder)
        matching.locate_by_id(listing.rows, folder, scans)
    orphans = _orphans(listing.rows, folder, scans, ignore)
    if labels == "required":
        listing.rows += [_refused_orphan(sheet, scan, folder) for scan in orphans]
    elif labels == "optional" and is_bids:
        listing.rows += [folders.row_of(scan, folder) for scan in orphans]
    elif labels == "optional":
        listing.findings += _name_unlisted(sheet, orphans)
    return listing


def _follow_paths(listing: Listing, folder: Path, settings: DataSettings) -> None:
    """Find each row's file, and check its name against the IDs or take the ID from it."""
    # A path that is a formula without a value has been named as that, and is not also blank.
    matching.locate_by_path([row for row in listing.rows if row.path or not row.withdrawn], folder)
    if "subject" not in listing.columns:
        folders.name_subjects(listing.rows, [folders.name_in(row.path) for row in listing.rows])
    elif not settings.trust_paths:
        check_owners(listing.standing)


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


def _orphans(rows: list[Row], folder: Path, scans: list[Path], ignore: set[Path]) -> list[Path]:
    """Return the scans that bear no row's ID."""
    finder = matching.IdFinder(row.subject for row in rows)
    return [
        scan
        for scan in scans
        if not finder.in_path(scan.relative_to(folder)) and scan.resolve() not in ignore
    ]


def _refused_orphan(sheet: Path, scan: Path, folder: Path) -> Row:
    path = scan.relative_to(folder).as_posix()
    row = Row(str(scan), subject=path, path=path)
    row.refuse(
        f"This scan has no row in {sheet.name}.",
        "Add its row, move it away, or leave it out with `--set data.drop_refused=true`.",
    )
    return row


def _unlisted_neighbours(sheet: Path, rows: list[Row], ignore: set[Path]) -> list[Finding]:
    """Name the scans beside the listed ones, which a sheet of paths may mean to leave out."""
    listed = [row.file for row in rows if row.file]
    known = ignore | {file.resolve() for file in listed}
    unlisted = []
    for folder in sorted({file.parent for file in listed}):
        entries = [entry for entry in folder.iterdir() if not is_hidden(entry.name)]
        unlisted += scans_among(folder, list(filter(is_image, entries)))
    for folder in sorted({file.parent for file in listed if file.is_dir()}):
        unlisted += [scan for scan in find_scans(folder) if scan.parent == folder and scan.is_dir()]
    return _name_unlisted(sheet, [scan for scan in unlisted if scan.resolve() not in known])


def _name_unlisted(sheet: Path, scans: list[Path]) -> list[Finding]:
    if not scans:
        return []
    names = some_of((scan.name for scan in scans), 50)
    problem = f"{len(scans)} scans beside the listed ones have no row: {names}."
    return [Finding(str(sheet), problem, "Add rows if they belong.", "advice")]
