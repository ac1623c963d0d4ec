"""What the training cohort looks like, so that a model can tell a scan that is unlike it.

A scan is smoothed onto a lattice of some 8,000 cells (8 mm apart for a brain) and turned into
z-scores against the cohort. What a modest change of gain, background or blur would explain is
removed, and what is left is measured twice: over the whole scan, and in its worst region.

Only a mean and a spread are kept. Principal components would describe the cohort more closely, but
those of a small cohort span its patients' scans, and an export must not give them away.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from data_tools.base.privacy import MIN_SUBJECTS_PER_VOXEL
from data_tools.scan.filters import filter_axes, gaussian_matrix
from data_tools.scan.grid import Grid

LATTICE_CELLS = 8000
REGION_FRACTION = 0.005
"""The worst region is this share of the cells: about 20 mL of a brain."""
MISS_RATE = 0.004
"""The share of ordinary scans that each of the two limits may flag."""
SCANNER_MARGIN = 1.2
"""Room above the limits for a scanner that the cohort did not include."""


@dataclass(frozen=True)
class CohortReference:
    mean: np.ndarray
    """``[x, y, z]``, every subject counting once; the baseline of attribution."""
    smoothers: tuple[np.ndarray, ...]
    """Per axis, ``[cells, voxels]``."""
    centre: np.ndarray
    """``[cells]``: the mean on the lattice."""
    spread: np.ndarray
    """``[cells]``: the standard deviation on the lattice, with a floor."""
    nuisance: np.ndarray
    """``[cells, 3]``: the z-scores of the largest forgiven change of gain, background and blur."""
    nuisance_inverse: np.ndarray
    """``[3, cells]``: fits those three to z-scores by least squares."""
    limits: np.ndarray
    """The largest ordinary `distances`."""
    peak_range: tuple[float, float]
    """The least and the greatest of the non-empty scans' largest absolute values."""

    def distances(self, volume: np.ndarray) -> np.ndarray:
        """Root mean square z-score ``[overall, in the worst region]`` of a scaled volume."""
        z_scores = (_smooth(volume, self.smoothers) - self.centre) / self.spread
        return _distances(z_scores, self.nuisance, self.nuisance_inverse)


def region_cells(cells: int) -> int:
    return math.ceil(REGION_FRACTION * cells)


def fit_reference(
    volumes: Iterable[np.ndarray], grid: Grid, groups: Sequence[int] | np.ndarray
) -> CohortReference:
    """One pass over preprocessed training volumes; ``groups`` gives each one's subject."""
    _, subject_of_scan, scans_per_subject = np.unique(
        groups, return_inverse=True, return_counts=True
    )
    subjects = len(scans_per_subject)
    weights = (1 / scans_per_subject[subject_of_scan]).astype(np.float32)
    smoothers = _smoothers(grid.shape)
    total, occupancy = np.zeros((2, *grid.shape), np.float32)
    cells = np.empty((len(weights), math.prod(len(s) for s in smoothers)), np.float32)
    peaks = []
    for row, weight, volume in zip(cells, weights, volumes, strict=True):
        total += weight * volume
        occupancy += weight * (volume != 0)
        row[:] = _smooth(volume, smoothers)
        peaks.append(float(max(volume.max(), -volume.min())))
    mean = np.where(occupancy > MIN_SUBJECTS_PER_VOXEL - 0.01, total / subjects, np.float32(0))

    centre = _smooth(mean, smoothers)
    cells -= centre
    # The unit keeps the squares of unscaled data inside float32.
    unit = max(peaks) or 1.0
    cells /= unit
    squares = np.einsum("s,sc,sc->c", weights, cells, cells)
    floor = max(0.5 * float(squares.mean()) / subjects, 1e-8)
    # A spread where the mean was blanked would outline the same few subjects.
    shared = _smooth((mean != 0).astype(np.float32), smoothers) > 0.5
    spread = np.sqrt(shared * squares / subjects + floor)
    nuisance = _nuisance(centre.reshape([len(s) for s in smoothers]) / unit, spread)
    inverse = np.linalg.pinv(nuisance, rtol=1e-4)

    # Each subject's scans are scored against the mean and spread of the other subjects.
    others = max(subjects - 1, 1)
    held_out: list[np.ndarray] = []
    by_subject = np.argsort(subject_of_scan, kind="stable")
    for scans in np.split(by_subject, np.cumsum(scans_per_subject)[:-1]):
        own = cells[scans]
        shift = own.mean(axis=0) / others
        variance = (squares - np.square(own).mean(axis=0)) / others - np.square(shift)
        z_scores = (own + shift) / np.sqrt(shared * np.maximum(variance, 0) + floor)
        held_out.extend(_distances(z, nuisance, inverse) for z in z_scores)

    filled = [peak for peak in peaks if peak] or [1.0]
    return CohortReference(
        mean=mean,
        smoothers=smoothers,
        centre=centre,
        spread=spread * unit,
        nuisance=nuisance,
        nuisance_inverse=inverse,
        limits=_limits(np.array(held_out), subjects),
        peak_range=(min(filled), max(filled)),
    )


def _smoothers(shape: tuple[int, ...]) -> tuple[np.ndarray, ...]:
    """Gaussian weights about evenly spaced cells, 1.5 cells wide at half height."""
    step = max((math.prod(shape) / LATTICE_CELLS) ** (1 / 3), 1.0)
    sigma = 1.5 * step / math.sqrt(8 * math.log(2))
    return tuple(gaussian_matrix(size, sigma, max(round(size / step), 1)) for size in shape)


def _smooth(volume: np.ndarray, smoothers: tuple[np.ndarray, ...]) -> np.ndarray:
    return filter_axes(volume, smoothers).ravel()


def _nuisance(centre: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """Each is bounded: with no gain and all background, a uniform volume would pass for a brain.

    Blur by a variance v adds v / 2 times the Laplacian; with 8 mm cells, 7 mm FWHM may be 15.
    """
    padded = np.pad(centre, 1, mode="edge")
    neighbours = [np.roll(padded, shift, axis) for shift in (-1, 1) for axis in range(3)]
    laplacian = np.sum(neighbours, axis=0)[1:-1, 1:-1, 1:-1] - 6 * centre
    changes = [0.2 * centre, np.full_like(centre, 0.1 * np.abs(centre).max()), 0.25 * laplacian]
    return (np.reshape(changes, (3, -1)) / spread).T


def _distances(z_scores: np.ndarray, nuisance: np.ndarray, inverse: np.ndarray) -> np.ndarray:
    squares = np.square(z_scores - nuisance @ np.clip(inverse @ z_scores, -1, 1))
    worst = region_cells(squares.size)
    return np.sqrt([squares.mean(), np.partition(squares, -worst)[-worst:].mean()])


def _limits(held_out: np.ndarray, subjects: int) -> np.ndarray:
    """The larger of the observed quantile and a prediction limit, which small cohorts need.

    The prediction limit takes its width from the upper quartile, so a few bad training scans do not
    move it, and is Student's, so it allows for how little a few subjects say about the tail.
    """
    median, quartile = np.quantile(held_out, [0.5, 0.75], axis=0)
    deviation = np.maximum((quartile - median) / 0.6745, 0.1 * median)
    predicted = median + stdtrit(max(subjects // 2, 1), 1 - MISS_RATE) * deviation
    observed = np.quantile(held_out, 1 - MISS_RATE, axis=0)
    return np.maximum(SCANNER_MARGIN * np.maximum(predicted, observed), 1e-3).astype(np.float32)
