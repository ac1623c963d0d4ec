"""Reading and checking a scan for the predictor, keeping what can be said of a refused one."""

from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from data_tools.base.findings import Finding, RefusalError
from data_tools.scan.grid import Grid
from data_tools.scan.preprocess import Preprocessed, examine
from data_tools.scan.reading.files import is_dicom_file, series_of
from data_tools.scan.reading.identity import Identity
from data_tools.scan.reading.loading import Scan, read_volume, unreadable_refused
from data_tools.scan.reading.options import ReadingOptions
from data_tools.scan.resampling import resample
from data_tools.scan.settings import Preprocessing
from data_tools.scan.volume import grid_covering

_OVERVIEW_SIDE = 128


@dataclass(frozen=True)
class Picture:
    """A scan to look at."""

    voxels: np.ndarray
    """``[x, y, z]`` on ``grid``."""
    grid: Grid


@dataclass(frozen=True)
class Intake:
    """What reading and checking one scan gave."""

    findings: tuple[Finding, ...]
    identity: Identity | None
    quality: dict[str, float] = field(default_factory=dict)
    picture: Picture | None = None
    accepted: Preprocessed | None = None
    """None if the scan is refused."""


def take_in(
    scan: Scan, settings: Preprocessing, reading: ReadingOptions, with_picture: bool
) -> Intake:
    """Preprocess a scan. A refusal is returned as findings, not raised."""
    try:
        examined = examine(scan, settings, reading)
        if all(finding.severity == "advice" for finding in examined.findings):
            picture = Picture(examined.unmasked, settings.grid) if with_picture else None
            return Intake(examined.findings, examined.identity, examined.quality, picture, examined)
        picture = _overview(scan, reading) if with_picture else None
        return Intake(examined.findings, examined.identity, examined.quality, picture)
    except RefusalError as error:
        return Intake(error.findings, _identity_of(scan))


def _overview(scan: Scan, reading: ReadingOptions) -> Picture:
    """Sample a scan's whole field of view as it was given.

    A refused scan's registration would hide what is wrong with it: it turns the head upright,
    and fills in what is missing.
    """
    source = read_volume(scan, reading).centred()
    low, high = source.box_mm
    grid = grid_covering(low, high, float(max(high - low)) / _OVERVIEW_SIDE)
    return Picture(resample(source, grid), grid)


def _identity_of(scan: Scan) -> Identity | None:
    """Read whose a DICOM series is, which its header may say though its voxels cannot be read."""
    with suppress(RefusalError), unreadable_refused(str(scan)):
        if isinstance(scan, Path) and (scan.is_dir() or is_dicom_file(scan)):
            return series_of(scan).identity
    return None
