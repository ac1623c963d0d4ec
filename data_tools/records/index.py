"""A prepared folder: its index, and its records in any order."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Self

from pydantic import Field

from data_tools.base.findings import refusal
from data_tools.base.schema import Section, Stored
from data_tools.cohort.listing import Covariates
from data_tools.cohort.spelling import subject_key
from data_tools.records.example import Record
from data_tools.scan.settings import Preprocessing
from data_tools.settings import DataSettings

if TYPE_CHECKING:
    import tensorflow as tf

INDEX_FILE = "index.json"
OUTDATED_FILE = "OUTDATED.txt"
"""While this is there, the index is from before a `prepare` that was to change it."""


class ScanEntry(Section):
    """One prepared scan. Labels live here and not in the records, so they are cheap to correct."""

    subject: str
    """For an unlabelled scan that may be of a cohort member, that member's ID."""
    path: str
    """As the user's sheet or folder gives it."""
    diagnosis: str | None
    """For an undiagnosed scan, what the sheet says, such as "uncertain". None if unlabelled."""
    site: str | None = None
    fold: str | None = None
    source_sha256: str
    voxels_sha256: str
    """Of the voxel values alone, so that a renamed or recompressed copy is still recognised."""
    shard: str
    """Relative to the prepared folder."""
    offset: int
    length: int
    covariates: Covariates = Field(default_factory=dict)
    linked_to: str | None = None
    """Another subject who may be the same person, as when their scans bear one PatientID."""
    patient_sha256: str = ""
    """Of the DICOM PatientID, if the scan has one that stands for a person."""

    @property
    def person(self) -> str:
        """What folds are split by: scans that may be of one person have the same value."""
        return subject_key(self.linked_to or self.subject)

    def __hash__(self) -> int:
        return hash((self.subject, self.path, self.shard, self.offset))


class Flow(Section):
    """How the sheet's rows became the labelled scans, for a study's methods section."""

    rows: int
    """In the sheet, or scans in the folder. It is the labelled scans plus all of ``left_out``."""
    left_out: dict[str, int]
    """Rows for each reason, in words. Scans of other diagnoses and of none are among them."""


class Index(Stored):
    """The scans of a prepared folder. It is written last, so a folder that has one is whole."""

    KIND: ClassVar[str] = "prepared data"
    NEWEST_FORMAT: ClassVar[int] = 2

    format_version: int = 2
    settings: DataSettings
    preprocessing: Preprocessing
    counts: dict[str, int]
    """Labelled scans per class, in the order of the classes."""
    simulated: bool
    labelled: tuple[ScanEntry, ...]
    """The scans of the classes, which alone are trained on and scored."""
    unlabelled: tuple[ScanEntry, ...]
    others: tuple[ScanEntry, ...] = ()
    """Scans with a diagnosis that is none of the classes."""
    undiagnosed: tuple[ScanEntry, ...] = ()
    """Scans of the cohort whose diagnosis is not known."""
    flow: Flow | None = None
    """None in format 1."""
    columns: dict[str, str] = Field(default_factory=dict)
    """The sheet's heading for each thing that was read from it, such as ``diagnosis``."""
    unused_columns: tuple[str, ...] = ()
    sheet_sha256: str | None = None
    """Empty if the cohort came from a folder, and None in format 1."""

    @property
    def cohort(self) -> tuple[ScanEntry, ...]:
        """Every scan of the sheet: the labelled, the others and the undiagnosed."""
        return self.labelled + self.others + self.undiagnosed

    @property
    def pretraining_pool(self) -> tuple[ScanEntry, ...]:
        """The unlabelled scans of people outside the cohort, so that none is ever tested on."""
        members = {scan.person for scan in self.cohort}
        return tuple(scan for scan in self.unlabelled if scan.person not in members)

    @property
    def classes(self) -> tuple[str, ...]:
        """The diagnoses to tell apart, in the order of their labels."""
        return tuple(self.counts)


@dataclass(frozen=True)
class PreparedData:
    """A folder that `dpnn prepare` wrote, and its index."""

    folder: Path
    index: Index

    @classmethod
    def open(cls, folder: Path) -> Self:
        """Open a folder that `prepare` finished, and has not been asked to change since."""
        index = Index.read(folder / INDEX_FILE)
        if (folder / OUTDATED_FILE).exists():
            raise refusal(
                folder,
                "The last `dpnn prepare` here was to change this data, and did not finish.",
                f"Run it to its end. To use the data as it was before, delete {OUTDATED_FILE}.",
            )
        return cls(folder, index)

    def read(self, scan: ScanEntry) -> Record:
        """Read a scan's ``volume`` and its pretraining ``target``."""
        shard = self.folder / scan.shard
        try:
            return Record.read(shard, scan.offset)
        except (FileNotFoundError, ValueError) as error:
            raise refusal(
                shard,
                "This shard is missing or damaged.",
                "Run the same `dpnn prepare` again, which remakes it.",
            ) from error

    def dataset(self, scans: Sequence[ScanEntry] | None = None) -> "tf.data.Dataset":
        """Read labelled scans from the TFRecords, in order and not yet batched.

        Parameters
        ----------
        scans : sequence of ScanEntry, optional
            Some of ``index.labelled``; by default, all.

        Returns
        -------
        tf.data.Dataset
            Pairs of a float32 volume ``[x, y, z]`` and its int32 position in ``index.classes``.
        """
        from data_tools.records.dataset import labelled_dataset

        chosen = self.index.labelled if scans is None else tuple(scans)
        labels = [self.index.classes.index(str(scan.diagnosis)) for scan in chosen]
        return labelled_dataset(
            lambda position: self.read(chosen[position]).volume,
            labels,
            self.index.preprocessing.grid.shape,
        )
