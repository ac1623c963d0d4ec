"""A prepared folder: its index, and its records in any order."""

from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Self

from data_tools.base.findings import refusal
from data_tools.base.schema import Section, Stored
from data_tools.records.example import Record
from data_tools.scan.settings import Preprocessing
from data_tools.settings import DataSettings

INDEX_FILE = "index.json"


class ScanEntry(Section):
    """One prepared scan. Labels live here and not in the records, so they are cheap to correct."""

    subject: str
    """For an unlabelled scan that may be of a cohort member, that member's ID."""
    path: str
    """As the user's sheet or folder gives it."""
    diagnosis: str | None
    site: str | None = None
    fold: str | None = None
    source_sha256: str
    voxels_sha256: str
    """Of the voxel values alone, so that a renamed or recompressed copy is still recognised."""
    shard: str
    """Relative to the prepared folder."""
    offset: int
    length: int


class Index(Stored):
    """Written last, so a folder that has one is whole."""

    KIND: ClassVar[str] = "prepared data"

    settings: DataSettings
    preprocessing: Preprocessing
    counts: dict[str, int]
    """Labelled scans per class, in the order of the classes."""
    simulated: bool
    labelled: tuple[ScanEntry, ...]
    unlabelled: tuple[ScanEntry, ...]

    @property
    def classes(self) -> tuple[str, ...]:
        return tuple(self.counts)


@dataclass(frozen=True)
class PreparedData:
    folder: Path
    index: Index

    @classmethod
    def open(cls, folder: Path) -> Self:
        return cls(folder, Index.read(folder / INDEX_FILE))

    def read(self, scan: ScanEntry) -> Record:
        shard = self.folder / scan.shard
        try:
            return Record.read(shard, scan.offset)
        except (FileNotFoundError, ValueError) as error:
            raise refusal(
                shard,
                "This shard is missing or damaged.",
                "Run the same `dpnn prepare` again, which remakes it.",
            ) from error
