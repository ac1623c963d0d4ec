"""What a sheet or folder lists."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from data_tools.base.findings import Finding
from data_tools.cohort.cells import Flaw

SIMULATED_MARKER = "SIMULATED.txt"
"""Whatever is made from a folder that holds this file says that its data is simulated."""

Role = Literal["class", "other", "undiagnosed"]
"""A labelled scan is of a class, of a diagnosis that is none of the classes, or has none yet."""
Covariates = dict[str, float | str]
"""``age`` and ``duration`` in years, ``sex`` (M or F), ``scan_date`` (YYYY-MM-DD), and any that the
user names. What is missing is left out."""


@dataclass(frozen=True)
class CohortScan:
    """One listed scan whose file was found."""

    subject: str
    path: str
    """As the user wrote it, or relative to the folder in which it was found."""
    file: Path
    diagnosis: str
    """Empty for an unlabelled scan."""
    site: str | None = None
    fold: str | None = None
    role: Role = "class"
    covariates: Covariates = field(default_factory=dict, hash=False)


@dataclass
class Row:
    """A would-be scan, which gathers findings until it is accepted or not."""

    where: str
    subject: str = ""
    path: str = ""
    diagnosis: str = ""
    site: str = ""
    fold: str = ""
    file: Path | None = None
    role: Role = "class"
    covariates: Covariates = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)
    withdrawn: bool = False
    """Its cells are not to be believed, so they are not held against other rows."""

    def refuse(self, problem: str, remedy: str) -> None:
        """Record an error, which keeps the row out of the cohort."""
        self.findings.append(Finding(self.where, problem, remedy))

    def withdraw(self, problem: str, remedy: str) -> None:
        """Refuse the row, and keep it out of the checks on other rows."""
        self.refuse(problem, remedy)
        self.withdrawn = True


@dataclass(frozen=True)
class Column:
    """One column of a sheet, with a cell for each row that is not withdrawn."""

    heading: str
    unit: str
    """From a row of units below the header, if there is one."""
    cells: list[str]
    flaws: dict[int, Flaw]


@dataclass
class Listing:
    """A source's rows before they are checked, and the findings that concern no single row."""

    rows: list[Row]
    findings: list[Finding] = field(default_factory=list)
    columns: dict[str, str] = field(default_factory=dict)
    unused_columns: tuple[str, ...] = ()
    disease_columns: tuple[str, ...] = ()

    @property
    def standing(self) -> list[Row]:
        """The rows that are not withdrawn."""
        return [row for row in self.rows if not row.withdrawn]


@dataclass(frozen=True)
class Cohort:
    """The scans of a sheet or folder, and what was found wrong with the list."""

    scans: tuple[CohortScan, ...]
    """Those with nothing wrong in the sheet; their files exist and have not been opened."""
    findings: tuple[Finding, ...]
    simulated: bool = False
    refused: tuple[Row, ...] = ()
    """The other rows, whose findings are among ``findings``."""
    columns: dict[str, str] = field(default_factory=dict)
    """The sheet's heading for each thing that was read from it, such as ``diagnosis``."""
    unused_columns: tuple[str, ...] = ()
    disease_columns: tuple[str, ...] = ()
    """Where diagnoses are optional: the unused columns whose cells read as diagnoses."""


def is_simulated(paths: Iterable[Path]) -> bool:
    """Tell whether any folder above these paths holds `SIMULATED_MARKER`."""
    folders = {folder for path in paths for folder in path.absolute().parents}
    return any((folder / SIMULATED_MARKER).exists() for folder in folders)


def as_dropped(findings: Iterable[Finding]) -> list[Finding]:
    """Turn errors into advice, for a user who has asked to go on without what is refused."""
    return [
        replace(f, problem=f"Left out. {f.problem}", severity="advice")
        if f.severity == "error"
        else f
        for f in findings
    ]


def some_of(names: Iterable[object], most: int = 10) -> str:
    """Join the first few names, and count the rest."""
    listed = list(map(str, names))
    rest = len(listed) - most
    return ", ".join(listed[:most]) + (f" and {rest} more" if rest > 0 else "")
