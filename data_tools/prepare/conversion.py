"""Turning into records the scans that the store does not have yet."""

import math
import shutil
from collections.abc import Iterator
from pathlib import Path

from data_tools.base.findings import RefusalError, refusal
from data_tools.base.parallel import ordered_map
from data_tools.base.progress import Progress
from data_tools.prepare.cases import Case, digest
from data_tools.prepare.review import save_thumbnail
from data_tools.prepare.store import Outcome, Store
from data_tools.records.example import Record
from data_tools.records.factorisation import target_map
from data_tools.scan.preprocess import examine
from data_tools.scan.settings import Preprocessing
from data_tools.settings import DataSettings

_METHOD = 2
"""Raise this when preprocessing changes its results, so that no older record is reused."""


class Conversion:
    """Scans are known by their contents, so a corrected label or a renamed file costs nothing."""

    def __init__(
        self,
        cases: list[Case],
        preprocessing: Preprocessing,
        settings: DataSettings,
        out: Path,
        progress: Progress,
    ) -> None:
        self.store = Store(out)
        self._preprocessing, self._settings = preprocessing, settings
        self._out, self._progress = out, progress
        recipe = f"{_METHOD} {preprocessing.model_dump_json()}"
        self._waiting: dict[str, list[Case]] = {}
        for case in cases:
            if case.fingerprint:
                self._waiting.setdefault(digest(case.fingerprint + recipe), []).append(case)
        self.reusable = len(self._waiting.keys() & self.store.outcomes.keys())

    def check_disk(self) -> None:
        new = len(self._waiting) - self.reusable
        x, y, z = shape = self._preprocessing.grid.shape
        record = 2 * math.prod(shape) + 4 * y * z
        thumbnail, descriptions = x * y + x * z + y * z, 6000
        needed = new * (record + thumbnail + descriptions)
        free = shutil.disk_usage(self._out).free
        if needed > free:
            raise refusal(
                self._out,
                f"The records need {needed / 1e6:,.0f} MB of disk; {free / 1e6:,.0f} MB is free.",
                "Free some space, choose another --out, or choose larger voxels.",
            )
        self._progress.say(
            f"{new:,} scans to prepare ({self.reusable:,} already done), which need "
            f"{math.ceil(needed / 1e6):,} MB of disk."
        )

    def convert(self) -> None:
        keys = []
        for key in list(self._waiting):
            if known := self.store.outcomes.get(key):
                self._settle(known)
            else:
                keys.append(key)

        def records() -> Iterator[tuple[Outcome, bytes]]:
            with self._progress.task("Preparing scans", len(keys)) as advance:
                for result in ordered_map(self._convert, keys):
                    advance(1)
                    self._settle(result[0])
                    if result[1]:
                        yield result

        if keys:
            self.store.add(records())

    def _settle(self, outcome: Outcome) -> None:
        for case in self._waiting.pop(outcome.key):
            case.settle(outcome)

    def _convert(self, key: str) -> tuple[Outcome, bytes]:
        """No bytes if the scan is refused."""
        scan, preprocessing = self._waiting[key][0].scan, self._preprocessing
        try:
            result = examine(scan.file, preprocessing, self._settings.reading)
        except RefusalError as error:
            return Outcome(key=key, subject=scan.subject, findings=error.findings), b""
        save_thumbnail(self._out, key, result.volume, preprocessing)
        outcome = Outcome(
            key=key,
            subject=scan.subject,
            findings=result.findings,
            quality=result.quality,
            registered=result.registered,
            voxels_sha256=result.voxels_sha256,
            uniform=bool(result.volume.min() == result.volume.max()),
        )
        if any(finding.severity == "error" for finding in result.findings):
            return outcome, b""
        target = target_map(result.volume)
        return outcome, Record.of(result.volume, target).encode(scan.subject)
