"""Turning into records the scans that the store does not have yet."""

import math
import shutil
from collections.abc import Iterator
from pathlib import Path

from data_tools.factorisation import target_map
from data_tools.findings import RefusalError, refusal
from data_tools.parallel import ordered_map
from data_tools.preparation.cases import Case, digest
from data_tools.preparation.store import Outcome, Store
from data_tools.progress import Progress
from data_tools.records import Record
from data_tools.review import save_thumbnail
from data_tools.scan.preprocess import examine
from data_tools.settings import DataSettings, Preprocessing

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

    def convert_aligned(self) -> None:
        """Everything that needs no registration, and therefore no template."""
        self._run("Preparing scans", self._preprocessing, template=None)

    def convert_rest(self, preprocessing: Preprocessing) -> None:
        template = digest(preprocessing.model_dump_json())
        self._run("Registering scans", preprocessing, template)

    def _run(self, task: str, preprocessing: Preprocessing, template: str | None) -> None:
        keys = []
        for key in list(self._waiting):
            known = self.store.outcomes.get(key)
            if known and known.template in (None, template):
                self._settle(known)
            elif template or not known:
                keys.append(key)

        def convert(key: str) -> tuple[Outcome, bytes] | None:
            return self._convert(key, preprocessing, template)

        def records() -> Iterator[tuple[Outcome, bytes]]:
            with self._progress.task(task, len(keys)) as advance:
                for result in ordered_map(convert, keys):
                    advance(1)
                    if result:
                        self._settle(result[0])
                        if result[1]:
                            yield result

        if keys:
            self.store.add(records())

    def _settle(self, outcome: Outcome) -> None:
        for case in self._waiting.pop(outcome.key):
            case.settle(outcome)

    def _convert(
        self, key: str, preprocessing: Preprocessing, template: str | None
    ) -> tuple[Outcome, bytes] | None:
        """None if the scan has to wait for the template; no bytes if it is refused."""
        scan = self._waiting[key][0].scan
        try:
            result = examine(
                scan.file, preprocessing, self._settings.reading, may_register=bool(template)
            )
        except RefusalError as error:
            return Outcome(key=key, subject=scan.subject, findings=error.findings), b""
        if result is None:
            return None
        save_thumbnail(self._out, key, result.volume, preprocessing)
        outcome = Outcome(
            key=key,
            subject=scan.subject,
            findings=result.findings,
            quality=result.quality,
            registered=result.registered,
            template=template,
            voxels_sha256=result.voxels_sha256,
            uniform=bool(result.volume.min() == result.volume.max()),
        )
        if any(finding.severity == "error" for finding in result.findings):
            return outcome, b""
        target = target_map(result.volume)
        return outcome, Record.of(result.volume, target).encode(scan.subject)
