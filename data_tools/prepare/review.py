"""What `prepare` leaves for a person to look through, whether or not it finished."""

from collections.abc import Collection, Iterable
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Self
from zipfile import BadZipFile

import numpy as np
import pandas as pd

from data_tools.base.findings import Finding
from data_tools.base.output import write_text
from data_tools.base.tables import read_table, write_table
from data_tools.cohort.listing import SIMULATED_MARKER
from data_tools.scan.settings import Preprocessing

QC_FILE = "qc.csv"
FINDINGS_FILE = "findings.csv"
THUMBNAILS_FOLDER = "thumbnails"
TEMPLATE_THUMBNAIL = "template"

PLANES = ("sagittal", "coronal", "axial")
SCORES = (
    *("likeness", "coverage", "alignment", "misalignment_mm"),
    *(f"{part}_to_cortex" for part in ("white", "ventricles", "scalp", "striatum")),
)
QC_COLUMNS = (
    *("subject", "path", "diagnosis", "site", "status", "route"),
    *(*SCORES, "message", "thumbnail"),
)

_FINDING_COLUMNS = [field.name for field in fields(Finding)]
_THROUGH_THE_STRIATUM_MM = (0.0, 4.0, 2.0)


@dataclass(frozen=True)
class Review:
    """The review files of a prepared folder."""

    folder: Path
    qc: pd.DataFrame
    """`QC_COLUMNS`, worst first. Missing text is "" and a missing score NaN."""
    findings: tuple[Finding, ...]

    @classmethod
    def open(cls, folder: Path) -> Self:
        """Read a folder's `QC_FILE` and `FINDINGS_FILE`."""
        qc = read_table(folder / QC_FILE, set(QC_COLUMNS) - set(SCORES))
        findings = read_table(folder / FINDINGS_FILE, _FINDING_COLUMNS)
        return cls(folder, qc, tuple(Finding(*row) for row in findings.itertuples(index=False)))

    @property
    def simulated(self) -> bool:
        return (self.folder / SIMULATED_MARKER).exists()

    def thumbnail(self, name: str) -> dict[str, np.ndarray] | None:
        """Load the `PLANES` of a row's ``thumbnail``, or of `TEMPLATE_THUMBNAIL`, or None.

        Each is uint8 ``[row, column]``, ready to show: the top or the front is up, and the
        patient's right (in the sagittal plane, the front) is on the right.
        """
        try:
            with np.load(self.folder / THUMBNAILS_FOLDER / f"{name}.npz") as planes:
                return dict(planes)
        except (OSError, EOFError, ValueError, BadZipFile):
            return None


def save_thumbnail(folder: Path, name: str, volume: np.ndarray, settings: Preprocessing) -> None:
    """Save three slices: through the midline and the striatum, or where most of the data is."""
    grid = settings.grid
    if settings.modality == "fdg":
        at = (np.subtract(_THROUGH_THE_STRIATUM_MM, grid.origin_mm) / grid.voxel_mm).round()
    else:
        mass = np.abs(volume)
        at = np.array([mass.sum(axis=others).argmax() for others in ((1, 2), (0, 2), (0, 1))])
    cuts = [volume.take(int(i), axis, mode="clip").T[::-1] for axis, i in enumerate(at)]
    low, high = min(cut.min() for cut in cuts), max(cut.max() for cut in cuts)
    cuts = [(255 * ((cut - low) / ((high - low) or 1))).round().astype(np.uint8) for cut in cuts]
    (folder / THUMBNAILS_FOLDER).mkdir(exist_ok=True)
    planes = dict(zip(PLANES, cuts, strict=True))
    np.savez(folder / THUMBNAILS_FOLDER / f"{name}.npz", allow_pickle=False, **planes)


def keep_thumbnails(folder: Path, names: Collection[str]) -> None:
    """Delete the thumbnails of scans that have left the cohort."""
    for path in (folder / THUMBNAILS_FOLDER).glob(f"{'[0-9a-f]' * 24}.npz"):
        if path.stem not in names:
            path.unlink()


def save_review(
    folder: Path, rows: list[dict[str, object]], findings: Iterable[Finding], *, simulated: bool
) -> None:
    """Write `QC_FILE` and `FINDINGS_FILE`. A row may lack any of `QC_COLUMNS`."""
    if simulated:
        write_text(folder / SIMULATED_MARKER, "Prepared from simulated scans.\n")
    else:
        (folder / SIMULATED_MARKER).unlink(missing_ok=True)
    qc = pd.DataFrame(rows, columns=QC_COLUMNS).astype(dict.fromkeys(SCORES, float)).round(3)
    badness = qc.status.map({"refused": 0, "advice": 1, "unchecked": 2, "ok": 3})
    order = np.lexsort([qc.likeness.fillna(-1), badness])
    write_table(qc.iloc[order], folder / QC_FILE)
    table = pd.DataFrame(map(asdict, findings), columns=_FINDING_COLUMNS)
    write_table(table, folder / FINDINGS_FILE)
