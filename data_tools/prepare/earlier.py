"""The finished data that a folder already holds, which a failed run must leave as it is."""

from pathlib import Path

from data_tools.base.findings import Finding, RefusalError
from data_tools.base.output import write_text
from data_tools.cohort import CohortScan
from data_tools.prepare.cases import Case
from data_tools.records.index import INDEX_FILE, OUTDATED_FILE, Index, ScanEntry
from data_tools.settings import DataSettings

_LABEL_SETTINGS = {"columns", "class_map", "classes", "others"}


def earlier_index(out: Path) -> Index | None:
    """Read the folder's index. A missing or damaged one is made again."""
    try:
        return Index.read(out / INDEX_FILE)
    except RefusalError:
        return None


def check_same_cohort(earlier: Index, cases: list[Case], out: Path) -> list[Finding]:
    """Refuse another cohort. The same one, grown or cut, shares half of the smaller's scans."""
    hashes = {scan.source_sha256 for scan in earlier.cohort}
    # Format 1 hashed other files of a DICOM folder, so these are known by their names.
    names = {(scan.subject, scan.path) for scan in earlier.cohort if earlier.format_version == 1}
    sources = [(case.scan, case.source) for case in cases if case.in_cohort and case.source]
    shared = sum(
        source.sha256 in hashes or (scan.file.is_dir() and (scan.subject, scan.path) in names)
        for scan, source in sources
    )
    if 2 * shared >= min(len(sources), len(earlier.cohort)):
        return []
    problem = (
        f"This folder holds another cohort: {shared} of its {len(earlier.cohort)} scans are "
        f"among these {len(sources)}."
    )
    return [Finding(str(out), problem, "Choose another --out, or delete the folder first.")]


def is_outdated(
    earlier: Index, cases: list[Case], sheet_sha256: str | None, settings: DataSettings
) -> bool:
    """Tell whether this run is meant to change the cohort's labels or scans."""
    if sheet_sha256 is None:  # a mistyped path
        return False
    then, asked = (s.model_dump(include=_LABEL_SETTINGS) for s in (earlier.settings, settings))
    if then != asked:
        return True
    if not cases:
        return sheet_sha256 != earlier.sheet_sha256
    now = {_labels(c.scan, c.source.sha256 if c.source else "") for c in cases if c.in_cohort}
    return now != {_labels(scan, scan.source_sha256) for scan in earlier.cohort}


def mark_outdated(out: Path) -> None:
    """Keep `train` from the earlier data until a run succeeds, which deletes this mark."""
    write_text(
        out / OUTDATED_FILE,
        "The last `dpnn prepare` here was to change this data, and did not finish.\n"
        "Run it again. To train on the data as it was before, delete this file.\n",
    )


def _labels(scan: CohortScan | ScanEntry, source_sha256: str) -> tuple[object, ...]:
    covariates = frozenset(scan.covariates.items())
    return scan.subject, scan.diagnosis or "", scan.site, scan.fold, covariates, source_sha256
