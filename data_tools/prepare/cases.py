"""A scan on its way through `prepare`. Each stage returns cases that know more."""

import hashlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
from nibabel.affines import voxel_sizes

from data_tools.base.findings import Finding, RefusalError
from data_tools.cohort import Cohort, CohortScan
from data_tools.prepare.store import Outcome
from data_tools.scan.reading.files import is_image, source_sha256
from data_tools.scan.reading.loading import read_layout, unreadable_refused
from data_tools.scan.volume import box_of
from data_tools.settings import DataSettings


@dataclass(frozen=True, slots=True)
class Source:
    """What a scan's files say before their voxels are read."""

    sha256: str
    reading_key: str
    """A hash of the files and of how they are read."""
    matrix: str
    """The shape and voxel size, in words."""
    box_mm: np.ndarray | None


@dataclass(frozen=True, slots=True)
class Case:
    """A listed scan, with all that `prepare` has learnt of it so far."""

    scan: CohortScan
    in_cohort: bool
    """False for a scan of the unlabelled pool."""
    has_file: bool = True
    row_findings: tuple[Finding, ...] = ()
    """Why the sheet's row was refused; the cohort has reported these already."""
    findings: tuple[Finding, ...] = ()
    refused_for: str = ""
    """The first reason to leave it out, in the words of a methods section."""
    source: Source | None = None
    outcome: Outcome | None = None
    linked_to: str | None = None
    """Another subject who may be the same person."""

    def with_findings(self, *findings: Finding, reason: str) -> Self:
        """Add findings. If one is an error, the scan is refused for ``reason``."""
        refused_for = self.refused_for
        if not refused_for and any(finding.severity == "error" for finding in findings):
            refused_for = reason
        return replace(self, findings=self.findings + findings, refused_for=refused_for)

    @property
    def patient_sha256(self) -> str:
        return self.outcome.patient_sha256 if self.outcome else ""

    def qc_row(self, settings: DataSettings) -> dict[str, object]:
        """Return the scan's row of ``qc.csv``."""
        findings, outcome = self.row_findings + self.findings, self.outcome
        if self.refused_for:
            status = "refused"
        elif findings:
            status = "advice"
        else:
            status = "ok" if outcome else "unchecked"
        row: dict[str, object] = {
            "subject": self.scan.subject,
            "path": self.scan.path,
            "diagnosis": self.scan.diagnosis,
            "site": self.scan.site or "",
            "status": status,
            "message": " ".join(f"{finding.problem} {finding.remedy}" for finding in findings),
        }
        if outcome and outcome.voxels_sha256:
            route = "registered" if settings.modality == "fdg" else "resampled"
            row |= {**outcome.quality, "route": route, "thumbnail": outcome.key}
        return row


def cases_of(cohort: Cohort, *, in_cohort: bool) -> list[Case]:
    """List the scans, and the refused rows too, so that one run finds all that is wrong."""
    cases = [Case(scan, in_cohort) for scan in cohort.scans]
    for row in cohort.refused:
        file, site = row.file or Path(), row.site or None
        cases.append(
            Case(
                CohortScan(row.subject, row.path, file, row.diagnosis, site, role=row.role),
                in_cohort,
                has_file=row.file is not None,
                row_findings=tuple(row.findings),
                refused_for="faulty row" if row.file else "row and scan not matched",
            )
        )
    return cases


def survey(case: Case, settings: DataSettings) -> Case:
    """Check the scan's header and hash its files."""
    if not case.has_file:
        return case
    try:
        return replace(case, source=_read_source(case.scan.file, settings))
    except RefusalError as error:
        return case.with_findings(*error.findings, reason="unreadable scan")


def _read_source(file: Path, settings: DataSettings) -> Source:
    # The key covers the layout that the reading options led to and not the options, so stating an
    # orientation for three files does not redo the rest.
    # DICOM has no layout until it is converted, which only the generic grid is worth.
    if is_image(file) or settings.modality == "generic":
        layout = read_layout(file, settings.reading)
        reading = repr((layout.voxel_to_world.tolist(), layout.frame_weights))
        box_mm = box_of(layout.shape, layout.voxel_to_world)
        sizes = " x ".join(f"{size:.2g}" for size in voxel_sizes(layout.voxel_to_world))
        matrix = f"{' x '.join(map(str, layout.shape))} voxels of {sizes} mm"
    else:
        reading, matrix, box_mm = repr(settings.reading.frames), "DICOM", None
    with unreadable_refused(str(file)):
        sha256 = source_sha256(file)
    return Source(sha256, short_hash(sha256 + reading), matrix, box_mm)


def short_hash(text: str) -> str:
    """Hash text to 24 hexadecimal digits, for use in a file name."""
    return hashlib.sha256(text.encode()).hexdigest()[:24]
