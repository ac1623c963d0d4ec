"""Each scan on its way through `prepare`, beginning with a look at its header."""

import hashlib
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from nibabel.affines import voxel_sizes

from data_tools.base.findings import Finding, RefusalError
from data_tools.cohort import Cohort, CohortScan
from data_tools.prepare.store import Outcome
from data_tools.scan.reading.files import is_image, source_sha256
from data_tools.scan.reading.loading import read_layout, unreadable_refused
from data_tools.scan.volume import box_of
from data_tools.settings import DataSettings


@dataclass(slots=True)
class Case:
    scan: CohortScan
    labelled: bool
    row_findings: tuple[Finding, ...] = ()
    """Why the sheet's row was refused; the cohort has reported these already."""
    has_file: bool = True
    findings: list[Finding] = field(default_factory=list)
    source_sha256: str = ""
    fingerprint: str = ""
    """Of the file and of how it is read; empty if it cannot be read."""
    box_mm: np.ndarray | None = None
    matrix: str = ""
    """The file's shape and voxel size, in words."""
    outcome: Outcome | None = None

    @property
    def refused(self) -> bool:
        return any(f.severity == "error" for f in (*self.row_findings, *self.findings))

    @property
    def route(self) -> str:
        if self.outcome is None or not self.outcome.voxels_sha256:
            return ""
        return "registered" if self.outcome.registered else "resampled"

    def settle(self, outcome: Outcome) -> None:
        self.outcome = outcome
        self.findings += [replace(f, where=str(self.scan.file)) for f in outcome.findings]

    def qc_row(self) -> dict[str, object]:
        findings, outcome = (*self.row_findings, *self.findings), self.outcome
        status = "advice" if findings else "ok" if outcome else "unchecked"
        return {
            "subject": self.scan.subject,
            "path": self.scan.path,
            "diagnosis": self.scan.diagnosis,
            "site": self.scan.site or "",
            "status": "refused" if self.refused else status,
            "route": self.route,
            **(outcome.quality if outcome else {}),
            "message": " ".join(f"{finding.problem} {finding.remedy}" for finding in findings),
            "thumbnail": outcome.key if outcome and outcome.voxels_sha256 else "",
        }


def cases_of(cohort: Cohort, *, labelled: bool) -> list[Case]:
    """Refused rows too, so that one run also finds what is wrong with their scans."""
    return [Case(scan, labelled) for scan in cohort.scans] + [
        Case(
            CohortScan(row.subject, row.path, row.file or Path(), row.diagnosis, row.site or None),
            labelled,
            row_findings=tuple(row.findings),
            has_file=row.file is not None,
        )
        for row in cohort.refused
    ]


def survey(case: Case, settings: DataSettings) -> None:
    """Check the header and hash the file.

    The fingerprint covers the layout that the reading options led to and not the options, so
    stating an orientation for three files does not redo the rest.
    """
    file = case.scan.file
    try:
        # DICOM has no layout until it is converted, which only the generic grid is worth.
        if is_image(file) or settings.modality == "generic":
            layout = read_layout(file, settings.reading)
            reading = repr((layout.voxel_to_world.tolist(), layout.frame_weights))
            case.box_mm = box_of(layout.shape, layout.voxel_to_world)
            sizes = " x ".join(f"{size:.2g}" for size in voxel_sizes(layout.voxel_to_world))
            case.matrix = f"{' x '.join(map(str, layout.shape))} voxels of {sizes} mm"
        else:
            reading, case.matrix = repr(settings.reading.frames), "DICOM"
        with unreadable_refused(str(file)):
            case.source_sha256 = source_sha256(file)
        case.fingerprint = digest(case.source_sha256 + reading)
    except RefusalError as error:
        case.findings += error.findings


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:24]
