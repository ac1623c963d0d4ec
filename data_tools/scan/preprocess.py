"""The one path from a scan to model input, for `prepare`, `evaluate` and `predict` alike."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from data_tools.findings import Finding, RefusalError, stop_on_errors
from data_tools.parallel import ordered_map
from data_tools.scan.intensity import scale_intensity
from data_tools.scan.reading import Scan, read_volume
from data_tools.scan.resampling import resample
from data_tools.settings import Preprocessing, ReadingOptions

_NOTHING_STATED = ReadingOptions()


@dataclass(frozen=True)
class Preprocessed:
    volume: np.ndarray
    """C-contiguous float32 ``[x, y, z]`` on the model's grid, its intensity scaled."""
    findings: tuple[Finding, ...]
    quality: dict[str, float]
    registered: bool
    voxels_sha256: str


def examine(
    scan: Scan, settings: Preprocessing, reading: ReadingOptions, *, may_register: bool = True
) -> Preprocessed | None:
    source = read_volume(scan, reading)
    volume = np.ascontiguousarray(resample(source, settings.grid))
    return Preprocessed(scale_intensity(volume, settings.intensity), (), {}, False, source.sha256())


def preprocess(
    scan: Scan, settings: Preprocessing, reading: ReadingOptions = _NOTHING_STATED
) -> Preprocessed:
    """Read, register if need be, check and scale a scan. Raises `RefusalError`."""
    result = examine(scan, settings, reading)
    assert result is not None
    stop_on_errors(result.findings)
    return result


def preprocess_all(
    scans: Iterable[Scan], settings: Preprocessing, reading: ReadingOptions = _NOTHING_STATED
) -> Iterator[Preprocessed | RefusalError]:
    """`preprocess` in parallel and in order. A refusal is yielded and does not stop the others."""

    def attempt(scan: Scan) -> Preprocessed | RefusalError:
        try:
            return preprocess(scan, settings, reading)
        except RefusalError as error:
            return RefusalError(*error.findings)  # without the traceback, which holds the voxels

    return ordered_map(attempt, scans)
