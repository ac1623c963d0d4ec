"""The shards, as a cache of finished scans that a killed or repeated run takes up again.

A shard counts once its description stands beside it, and only while its records are intact.
"""

import re
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain, count
from pathlib import Path
from typing import ClassVar

from pydantic import ConfigDict, Field

from data_tools.base.findings import Finding, RefusalError
from data_tools.base.output import atomic, delete_partial_files
from data_tools.base.parallel import ordered_map
from data_tools.base.schema import Section, Stored
from data_tools.records.example import Record
from data_tools.records.framing import payloads

RECORDS_FOLDER = "records"

_SHARD_BYTES = 128 * 2**20
_SHARD_SECONDS = 30.0
"""The most work that a kill can cost."""
_SHARD_FILE = re.compile(r"shard-([0-9]{5,})\.(json|tfrecord)")


class Outcome(Section):
    """What became of one file under one set of settings."""

    model_config = ConfigDict(extra="ignore")  # Shards of format 1 also have a `route`.

    key: str
    subject: str
    findings: tuple[Finding, ...] = ()
    """Their ``where`` is not to be trusted: the file may have been renamed since."""
    quality: dict[str, float] = Field(default_factory=dict)
    voxels_sha256: str = ""
    """Empty if the voxels could not be read."""
    patient_sha256: str = ""
    shard: str = ""
    offset: int = 0
    length: int = 0


class _Shard(Stored):
    KIND: ClassVar[str] = "shard"

    outcomes: tuple[Outcome, ...]


class Store:
    """The shards of ``folder``. New ones never take the names in ``reserved``, even if free."""

    def __init__(self, folder: Path, reserved: Iterable[str] = ()) -> None:
        self.folder = folder
        self._records = folder / RECORDS_FOLDER
        self._records.mkdir(exist_ok=True)
        self._shards: dict[str, tuple[Outcome, ...]] = {}
        self.outcomes: dict[str, Outcome] = {}
        self.damaged: list[str] = []
        delete_partial_files(self._records)
        files = self._files()
        taken = (_SHARD_FILE.fullmatch(path.name) for path in [*files, *map(Path, reserved)])
        self._numbers = count(max((int(match[1]) + 1 for match in taken if match), default=0))
        descriptions = [path for path in files if path.suffix == ".json"]
        for path, shard in zip(descriptions, ordered_map(_verified, descriptions), strict=True):
            if shard is None:
                self.damaged.append(f"{path.stem}.tfrecord")
            else:
                self._enter(path.stem, shard.outcomes)

    def read(self, outcome: Outcome) -> Record:
        """Read the record of an accepted scan."""
        return Record.read(self.folder / outcome.shard, outcome.offset)

    def add(self, results: Iterable[tuple[Outcome, bytes | None]]) -> None:
        """Write framed records as they arrive, closing a shard when it is large or old enough.

        An outcome without a record is not written, so a refused scan is tried again next time.
        """

        def records() -> Iterator[tuple[Outcome, bytes]]:
            for outcome, framed in results:
                if framed is None:
                    self.outcomes[outcome.key] = outcome
                else:
                    yield outcome, framed

        remaining = records()
        for first in remaining:
            self._write_shard(chain([first], remaining))

    def arrange(self, wanted: list[tuple[Outcome, str]]) -> list[Outcome]:
        """Give each (outcome, subject) pair a record of its own, and say where each now is.

        Shards that hold anything else, such as a withdrawn patient, are copied without it.
        """
        needs = Counter((outcome.key, subject) for outcome, subject in wanted)
        stale = set()
        for name, outcomes in self._shards.items():
            held = Counter((outcome.key, outcome.subject) for outcome in outcomes)
            if all(needs[pair] >= times for pair, times in held.items()):
                needs.subtract(held)
            else:
                stale.add(name)
        self.add(self._copy(self.outcomes[key], subject) for key, subject in needs.elements())
        places = defaultdict(list)
        for name, outcomes in self._shards.items():
            if name not in stale:
                for outcome in outcomes:
                    places[outcome.key, outcome.subject].append(outcome)
        return [places[outcome.key, subject].pop() for outcome, subject in wanted]

    def delete_all_but(self, shards: Iterable[str]) -> None:
        """Delete the other shards, once an index that needs only these has been written."""
        kept = {Path(shard).stem for shard in shards}
        for path in self._files():  # a description before its records
            if path.stem not in kept:
                path.unlink()

    def _files(self) -> list[Path]:
        return sorted(path for path in self._records.iterdir() if _SHARD_FILE.fullmatch(path.name))

    def _copy(self, outcome: Outcome, subject: str) -> tuple[Outcome, bytes]:
        framed = self.read(outcome).encode(subject)
        return outcome.model_copy(update={"subject": subject}), framed

    def _write_shard(self, results: Iterator[tuple[Outcome, bytes]]) -> None:
        name = f"shard-{next(self._numbers):05d}"
        relative = f"{RECORDS_FOLDER}/{name}.tfrecord"
        deadline = time.monotonic() + _SHARD_SECONDS
        outcomes = []
        with atomic(self.folder / relative) as partial, partial.open("wb") as file:
            for outcome, framed in results:
                place = {"shard": relative, "offset": file.tell(), "length": len(framed)}
                outcomes.append(outcome.model_copy(update=place))
                file.write(framed)
                if file.tell() >= _SHARD_BYTES or time.monotonic() > deadline:
                    break
        shard = _Shard(outcomes=tuple(outcomes))
        shard.write(self._records / f"{name}.json")
        self._enter(name, shard.outcomes)

    def _enter(self, name: str, outcomes: tuple[Outcome, ...]) -> None:
        self._shards[name] = outcomes
        self.outcomes.update((outcome.key, outcome) for outcome in outcomes)


def _verified(description: Path) -> _Shard | None:
    try:
        shard = _Shard.read(description)
        intact = sum(1 for _ in payloads(description.with_suffix(".tfrecord")))
        return shard if intact == len(shard.outcomes) else None
    except (RefusalError, FileNotFoundError, ValueError):
        return None
