"""The one path from a scan to model input, for `prepare`, `evaluate` and `predict` alike."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from data_tools.base.findings import Finding, RefusalError, stop_on_errors
from data_tools.base.parallel import one_blas_thread, ordered_map
from data_tools.scan.intensity import intensity_level
from data_tools.scan.quality import checks as quality
from data_tools.scan.reading.identity import Identity
from data_tools.scan.reading.loading import Scan, name_of, read_scan
from data_tools.scan.reading.options import ReadingOptions
from data_tools.scan.resampling import resample
from data_tools.scan.settings import Preprocessing
from data_tools.scan.space.placement import bring_into_mni
from data_tools.scan.space.template import brain_mask

_NOTHING_STATED = ReadingOptions()


@dataclass(frozen=True)
class Preprocessed:
    """A scan as a model sees it, and what was learnt on the way."""

    volume: np.ndarray
    """C-contiguous float32 ``[x, y, z]`` on the model's grid, its intensity scaled."""
    unmasked: np.ndarray
    """The same with whatever lies outside the brain, for pictures."""
    findings: tuple[Finding, ...]
    quality: dict[str, float]
    """Named scores; there are none for generic data."""
    registered: bool
    """True for every FDG scan that could be a head."""
    voxels_sha256: str
    """Of the file's voxel values, before any resampling."""
    identity: Identity | None


def examine(scan: Scan, settings: Preprocessing, reading: ReadingOptions) -> Preprocessed:
    """Do as `preprocess` does, but return a scan that fails its checks too, to be looked at."""
    source, identity = read_scan(scan, reading, fdg=settings.modality == "fdg")
    where, grid = name_of(scan), settings.grid
    scores: dict[str, float] = {}
    registered = False
    if settings.modality == "generic":
        source = source.centred() if settings.centred else source
        findings, unmasked = quality.check_generic(source, grid, where), resample(source, grid)
    elif findings := quality.check_could_be_a_head(source, where):
        unmasked = resample(source.centred(), grid)
    else:
        brain, registered = bring_into_mni(source, grid, settings.template), True
        scores, findings = quality.check_brain(source, brain, where)
        unmasked = brain.on(grid)
    volume = unmasked = np.ascontiguousarray(unmasked)
    if settings.masks_brain:
        volume = unmasked * brain_mask(grid)
    level = intensity_level(volume, settings.intensity)
    return Preprocessed(
        volume=volume / level,
        unmasked=unmasked / level,
        findings=tuple(findings),
        quality=scores,
        registered=registered,
        voxels_sha256=source.sha256(),
        identity=identity,
    )


def preprocess(
    scan: Scan, settings: Preprocessing, reading: ReadingOptions = _NOTHING_STATED
) -> Preprocessed:
    """Read a scan, register it if it is FDG, check it and scale it. Raises `RefusalError`."""
    with one_blas_thread():
        result = examine(scan, settings, reading)
    stop_on_errors(result.findings)
    return result


def preprocess_all(
    scans: Iterable[Scan], settings: Preprocessing, reading: ReadingOptions = _NOTHING_STATED
) -> Iterator[Preprocessed | RefusalError]:
    """Preprocess scans in parallel and in order. A refusal is yielded and stops no other."""

    def attempt(scan: Scan) -> Preprocessed | RefusalError:
        try:
            return preprocess(scan, settings, reading)
        except RefusalError as error:
            return RefusalError(*error.findings)  # without the traceback, which holds the voxels

    return ordered_map(attempt, scans)
