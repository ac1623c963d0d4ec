"""Measuring healthy controls once, into a folder from which later runs take them."""

import hashlib
import re
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import ClassVar

import numpy as np
from scipy.spatial.distance import cdist, pdist

from data_tools.base.findings import Finding, RefusalError, refusal
from data_tools.base.output import delete_partial_files
from data_tools.base.parallel import ordered_map
from data_tools.base.progress import Progress
from data_tools.base.schema import Section, Stored
from data_tools.cohort import Cohort, CohortScan
from data_tools.norms.listing import age_of
from data_tools.norms.measurement import MEASUREMENT_VERSION, PREPROCESSING, Measurement
from data_tools.norms.normal_range import LEAST_CONTROLS
from data_tools.norms.uptake import log_uptake
from data_tools.scan.preprocess import preprocess_all
from data_tools.scan.reading.files import source_sha256
from data_tools.scan.reading.options import ReadingOptions

CONTROLS_FOLDER = "prepared-controls"
CONTROLS_FILE = "controls.json"

METHOD = f"{version('dpnn-tf')} {MEASUREMENT_VERSION} {PREPROCESSING.model_dump_json()}"
"""Measurements are comparable only if this was the same when they were made."""

_MEASUREMENT_FILE = re.compile(r"[0-9a-f]{24}\.npz")


class Control(Section):
    """One scan of a healthy person."""

    subject: str
    path: str
    age: float | None
    file: str
    """The name of its `Measurement` in the folder."""
    counted_as: int
    """The position of the scan that stands for this person in the norms, which may be this one."""


class PreparedControls(Stored):
    """The list of what a folder of prepared controls holds. It is patient data."""

    KIND: ClassVar[str] = "set of controls"

    method: str
    simulated: bool
    scans: tuple[Control, ...]
    copy_distance: float
    """Scans whose `regional_distances` are below this are one scan, saved twice."""

    @property
    def counted(self) -> list[Control]:
        """One scan of each person."""
        return [scan for at, scan in enumerate(self.scans) if scan.counted_as == at]


def regional_distances(uptake: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Return the root mean square of the log ratios of ``[regions]`` to ``[scans, regions]``."""
    return cdist(log_uptake(uptake[None]), log_uptake(others))[0] / np.sqrt(len(uptake))


def prepare_controls(
    cohort: Cohort, folder: Path, reading: ReadingOptions, progress: Progress
) -> list[Finding]:
    """Measure the controls that ``folder`` lacks, list them there, and return what was found.

    Scans are known by their contents. A refused one is left out, and too few raise `RefusalError`.
    """
    folder.mkdir(exist_ok=True)
    delete_partial_files(folder)
    files = list(ordered_map(lambda scan: _file_for(scan.file, reading), cohort.scans))
    uptakes = _already_measured(folder, set(files))
    waiting = [pair for pair in zip(cohort.scans, files, strict=True) if pair[1] not in uptakes]
    progress.say(f"Controls: {len(waiting)} scans to prepare, {len(uptakes)} already done.")

    findings = list(cohort.findings)
    results = preprocess_all([scan.file for scan, _ in waiting], PREPROCESSING, reading)
    with progress.task("Preparing controls", len(waiting)) as advance:
        for (_, file), result in zip(waiting, results, strict=True):
            findings += result.findings
            if not isinstance(result, RefusalError) and file:
                measurement = Measurement.of(result.volume)
                measurement.write(folder / file)
                uptakes[file] = measurement.regions
            advance(1)

    usable = [pair for pair in zip(cohort.scans, files, strict=True) if pair[1] in uptakes]
    refuse_too_few({scan.subject for scan, _ in usable}, findings)
    prepared, repeats = _count_people(usable, uptakes, cohort.simulated)
    findings += repeats
    refuse_too_few({scan.subject for scan in prepared.counted}, findings)
    prepared.write(folder / CONTROLS_FILE)
    for path in folder.iterdir():
        if _MEASUREMENT_FILE.fullmatch(path.name) and path.name not in uptakes:
            path.unlink()
    return findings


def open_controls(folder: Path) -> PreparedControls:
    """Read the list of prepared controls, unless they were prepared in another way."""
    prepared = PreparedControls.read(folder / CONTROLS_FILE)
    if prepared.method != METHOD:
        raise refusal(
            folder,
            "These controls were prepared by another release of dpnn-tf.",
            "Give their sheet or folder of scans as --controls, to prepare them again.",
        )
    return prepared


def refuse_too_few(subjects: set[str], findings: Sequence[Finding]) -> None:
    """Raise `RefusalError`, with the findings that may explain it, if the people are too few."""
    if len(subjects) < LEAST_CONTROLS:
        raise RefusalError(
            *findings,
            Finding(
                "--controls",
                f"Too few controls: scans of {len(subjects)} healthy people can be used, and at "
                f"least {LEAST_CONTROLS} are needed.",
                "Add controls, or leave out --controls to get the uptake without z-scores.",
            ),
        )


def _file_for(scan: Path, reading: ReadingOptions) -> str:
    """Name a scan's measurement. An unreadable scan gets no name, and is refused in its turn."""
    try:
        recipe = f"{source_sha256(scan)} {reading.model_dump_json()} {METHOD}"
    except (OSError, RefusalError):
        return ""
    return f"{hashlib.sha256(recipe.encode()).hexdigest()[:24]}.npz"


def _already_measured(folder: Path, files: set[str]) -> dict[str, np.ndarray]:
    """Return the regional uptake in each of these files that is there and whole."""
    uptakes = {}
    for file in files:
        try:
            uptakes[file] = Measurement.read(folder / file).regions
        except RefusalError:
            continue
    return uptakes


def _count_people(
    scans: list[tuple[CohortScan, str]], uptakes: dict[str, np.ndarray], simulated: bool
) -> tuple[PreparedControls, list[Finding]]:
    """Let each person's first scan stand for them, since averages would vary less than scans do."""
    values = np.array([uptakes[file] for _, file in scans])
    # People differ by about 5%, and a rescaled or resampled copy by a few tenths of one.
    typical = np.median(pdist(log_uptake(values))) / np.sqrt(values.shape[1])
    copy_distance = float(np.clip(typical / 5, 1e-4, 0.01))
    controls: list[Control] = []
    position_of_subject: dict[str, int] = {}
    findings = []
    for at, (scan, file) in enumerate(scans):
        original = int(np.argmax(regional_distances(values[at], values[: at + 1]) < copy_distance))
        counted_as = at
        if scan.subject in position_of_subject:
            counted_as = position_of_subject[scan.subject]
            problem = f"It is a further scan of the control {scan.subject}."
            findings.append(Finding(scan.path, problem, "Only the first counts.", "advice"))
        elif original < at:
            counted_as = controls[original].counted_as
            problem = f"It is a copy of the control {controls[original].path}."
            findings.append(Finding(scan.path, problem, "They count as one person.", "advice"))
        position_of_subject.setdefault(scan.subject, counted_as)
        controls.append(
            Control(
                subject=scan.subject,
                path=scan.path,
                age=age_of(scan),
                file=file,
                counted_as=counted_as,
            )
        )
    prepared = PreparedControls(
        method=METHOD, simulated=simulated, scans=tuple(controls), copy_distance=copy_distance
    )
    return prepared, findings
