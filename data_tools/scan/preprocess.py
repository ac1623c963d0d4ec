"""The one path from a scan to model input, for `prepare`, `evaluate` and `predict` alike."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from data_tools.base.findings import Finding, RefusalError, stop_on_errors
from data_tools.base.parallel import one_blas_thread, ordered_map
from data_tools.scan.intensity import scale_intensity
from data_tools.scan.quality import checks as quality
from data_tools.scan.reading.identity import Identity
from data_tools.scan.reading.loading import Scan, name_of, read_scan
from data_tools.scan.reading.options import ReadingOptions
from data_tools.scan.resampling import resample
from data_tools.scan.settings import Preprocessing
from data_tools.scan.space.cut_base import fill_cut_base, lift_dim_rim
from data_tools.scan.space.placement import REACH_MM, find_placement

_NOTHING_STATED = ReadingOptions()


@dataclass(frozen=True)
class Preprocessed:
    volume: np.ndarray
    """C-contiguous float32 ``[x, y, z]`` on the model's grid, its intensity scaled."""
    unmasked: np.ndarray
    """The same with whatever lies outside the brain, for pictures."""
    findings: tuple[Finding, ...]
    quality: dict[str, float]
    """Named scores; there are none for generic data."""
    registered: bool
    voxels_sha256: str
    """Of the file's voxel values, before any resampling."""
    identity: Identity | None


def examine(scan: Scan, settings: Preprocessing, reading: ReadingOptions) -> Preprocessed:
    """`preprocess`, except that a scan that fails its checks is returned too, to be looked at."""
    source, identity = read_scan(scan, reading, fdg=settings.modality == "fdg")
    where, grid = name_of(scan), settings.grid
    scores: dict[str, float] = {}
    registered = False
    if settings.modality == "generic":
        source = source.centred() if settings.centred else source
        findings, volume = quality.check_generic(source, grid, where), resample(source, grid)
    elif findings := quality.check_could_be_a_head(source, where):
        volume = resample(source.centred(), grid)
    else:
        placement = find_placement(source, settings.template)
        if registered := placement.moved:
            source = source.moved(np.linalg.inv(placement.fit.mni_to_scan))
        # Linear interpolation would leave registered scans more blurred than the others.
        volume, cut_mm = fill_cut_base(resample(source, grid, reach_mm=REACH_MM, order=3), grid)
        volume = lift_dim_rim(volume, grid.voxel_mm) if registered else volume
        scores, findings = quality.check_brain(placement, cut_mm, where)
    volume = scale_intensity(np.ascontiguousarray(volume), settings.intensity)
    return Preprocessed(
        volume, volume, tuple(findings), scores, registered, source.sha256(), identity
    )


def preprocess(
    scan: Scan, settings: Preprocessing, reading: ReadingOptions = _NOTHING_STATED
) -> Preprocessed:
    """Read, register if need be, check and scale a scan. Raises `RefusalError`."""
    with one_blas_thread():
        result = examine(scan, settings, reading)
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
