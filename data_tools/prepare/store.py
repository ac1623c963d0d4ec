"""The shards, as a cache of finished scans that a killed or repeated run takes up again.

A shard counts once its description stands beside it, and only while its records are intact.
"""

import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import ClassVar

from pydantic import Field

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


class Outcome(Section):
    """What became of one file under one set of settings."""

    key: str
    subject: str
    findings: tuple[Finding, ...] = ()
    """Their ``where`` is not to be trusted: the file may have been renamed since."""
    quality: dict[str, float] = Field(default_factory=dict)
    registered: bool = False
    template: str | None = None
    """Identifies the registration target, if one was needed."""
    voxels_sha256: str = ""
    uniform: bool = False
    shard: str = ""
    offset: int = 0
    length: int = 0


class _Shard(Stored):
    KIND: ClassVar[str] = "shard"

    outcomes: tuple[Outcome, ...]


class Store:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._records = folder / RECORDS_FOLDER
        self._records.mkdir(exist_ok=True)
        self._shards: dict[str, tuple[Outcome, ...]] = {}
        self.outcomes: dict[str, Outcome] = {}
        self.damaged: list[str] = []
        delete_partial_files(self._records)
        descriptions = sorted(self._records.glob("shard-*.json"))
        for path, shard in zip(descriptions, ordered_map(_verified, descriptions), strict=True):
            if shard is None:
                self.damaged.append(f"{path.stem}.tfrecord")
            else:
                self._enter(path.stem, shard.outcomes)
        self._delete_unknown_files()

    def read(self, outcome: Outcome) -> Record:
        return Record.read(self._folder / outcome.shard, outcome.offset)

    def add(self, results: Iterable[tuple[Outcome, bytes]]) -> None:
        """Write framed records as they arrive, closing a shard when it is large or old enough."""
        results = iter(results)
        for first in results:
            self._write_shard(chain([first], results))

    def keep_only(self, wanted: list[tuple[Outcome, str]]) -> list[Outcome]:
        """Leave exactly one record for each (outcome, subject) pair, and say where each now is.

        Shards that hold anything else, such as a withdrawn patient, are copied without it.
        """
        needs = Counter(_identity(outcome, subject) for outcome, subject in wanted)
        stale = []
        for name, outcomes in self._shards.items():
            held = Counter(_identity(outcome, outcome.subject) for outcome in outcomes)
            if all(needs[identity] >= count for identity, count in held.items()):
                needs.subtract(held)
            else:
                stale.append(name)
        self.add(self._copy(self.outcomes[key], subject) for key, _, subject in needs.elements())
        for name in stale:
            del self._shards[name]
        self._delete_unknown_files()
        places = defaultdict(list)
        for outcome in chain.from_iterable(self._shards.values()):
            places[_identity(outcome, outcome.subject)].append(outcome)
        return [places[_identity(outcome, subject)].pop() for outcome, subject in wanted]

    def _copy(self, outcome: Outcome, subject: str) -> tuple[Outcome, bytes]:
        framed = self.read(outcome).encode(subject)
        return outcome.model_copy(update={"subject": subject}), framed

    def _write_shard(self, results: Iterator[tuple[Outcome, bytes]]) -> None:
        number = max((int(name.removeprefix("shard-")) for name in self._shards), default=-1) + 1
        name = f"shard-{number:05d}"
        relative = f"{RECORDS_FOLDER}/{name}.tfrecord"
        deadline = time.monotonic() + _SHARD_SECONDS
        outcomes = []
        with atomic(self._folder / relative) as partial, partial.open("wb") as file:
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

    def _delete_unknown_files(self) -> None:
        for path in sorted(self._records.glob("shard-*")):  # a description before its records
            if path.suffix in (".json", ".tfrecord") and path.stem not in self._shards:
                path.unlink()


def _identity(outcome: Outcome, subject: str) -> tuple[str, str | None, str]:
    return outcome.key, outcome.template, subject


def _verified(description: Path) -> _Shard | None:
    try:
        shard = _Shard.read(description)
        intact = sum(1 for _ in payloads(description.with_suffix(".tfrecord")))
        return shard if intact == len(shard.outcomes) else None
    except (RefusalError, FileNotFoundError, ValueError):
        return None
