"""Turning into records the scans that the store does not have yet.

Scans are known by their contents, so a corrected label or a renamed file costs nothing.
"""

import math
import shutil
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from data_tools.base.findings import RefusalError, refusal
from data_tools.base.parallel import ordered_map
from data_tools.base.progress import Progress
from data_tools.prepare.cases import Case, short_hash
from data_tools.prepare.review import save_thumbnail
from data_tools.prepare.store import Outcome, Store
from data_tools.records.example import Record
from data_tools.records.factorisation import target_map
from data_tools.records.seen import patient_sha256
from data_tools.scan.preprocess import examine
from data_tools.scan.reading.options import ReadingOptions
from data_tools.scan.settings import Preprocessing

_DESCRIPTION_BYTES = 6000


def convert(
    cases: list[Case],
    store: Store,
    preprocessing: Preprocessing,
    reading: ReadingOptions,
    progress: Progress,
) -> list[Case]:
    """Add the missing records to the store, and return the cases with their outcomes."""
    recipe = short_hash(preprocessing.model_dump_json())
    keys = [short_hash(case.source.reading_key + recipe) if case.source else "" for case in cases]
    wanted = {key: case for key, case in zip(keys, cases, strict=True) if key}
    new = [key for key in wanted if key not in store.outcomes]
    megabytes = _check_disk(store.folder, len(new), preprocessing)
    progress.say(
        f"{len(new):,} scans to prepare ({len(wanted) - len(new):,} already done), which need "
        f"{megabytes:,} MB of disk."
    )

    def convert_one(key: str) -> tuple[Outcome, bytes | None]:
        return _convert_scan(key, wanted[key], store.folder, preprocessing, reading)

    def results() -> Iterator[tuple[Outcome, bytes | None]]:
        with progress.task("Preparing scans", len(new)) as advance:
            for result in ordered_map(convert_one, new):
                advance(1)
                yield result

    if new:
        store.add(results())
    return [
        _with_outcome(case, store.outcomes[key]) if key else case
        for key, case in zip(keys, cases, strict=True)
    ]


def _check_disk(out: Path, scans: int, preprocessing: Preprocessing) -> int:
    """Return the megabytes that so many new scans need, or refuse if they are not free."""
    x, y, z = shape = preprocessing.grid.shape
    record = 2 * math.prod(shape) + 4 * y * z
    thumbnail = x * y + x * z + y * z
    needed = scans * (record + thumbnail + _DESCRIPTION_BYTES)
    free = shutil.disk_usage(out).free
    if needed > free:
        raise refusal(
            out,
            f"The records need {needed / 1e6:,.0f} MB of disk; {free / 1e6:,.0f} MB is free.",
            "Free some space, choose another --out, or choose larger voxels.",
        )
    return math.ceil(needed / 1e6)


def _convert_scan(
    key: str, case: Case, out: Path, preprocessing: Preprocessing, reading: ReadingOptions
) -> tuple[Outcome, bytes | None]:
    """Return the scan's outcome and, unless it is refused, its framed record."""
    subject = case.scan.subject
    try:
        result = examine(case.scan.file, preprocessing, reading)
    except RefusalError as error:
        return Outcome(key=key, subject=subject, findings=error.findings), None
    save_thumbnail(out, key, result.unmasked, preprocessing)
    outcome = Outcome(
        key=key,
        subject=subject,
        findings=result.findings,
        quality=result.quality,
        voxels_sha256=result.voxels_sha256,
        patient_sha256=patient_sha256(result.identity),
    )
    if any(finding.severity == "error" for finding in result.findings):
        return outcome, None
    return outcome, Record.of(result.volume, target_map(result.volume)).encode(subject)


def _with_outcome(case: Case, outcome: Outcome) -> Case:
    findings = [replace(finding, where=str(case.scan.file)) for finding in outcome.findings]
    reason = "failed the image checks" if outcome.voxels_sha256 else "unreadable scan"
    return replace(case, outcome=outcome).with_findings(*findings, reason=reason)
