"""Finding copies among prepared scans, though they were rescaled, resampled or smoothed a little.

All brains are alike, so correlation alone says little. Two scans are copies if they agree in the
fine detail that the scans most like them do not explain, which is mostly their noise, and agree
all over the image: a shared lesion or a shared edge is not enough.

Runs store what `fingerprint` returns, so it must not change without a new format for them.
"""

from collections.abc import Iterator

import numpy as np

from data_tools.scan.filters import filter_axes, gaussian_matrix

_POINTS_PER_AXIS = 12
_WIDTHS = (0.8, 1.2, 1.8)
"""Of the Gaussians whose differences are the two bands, in voxels."""
_FINEST_GRID = 96
"""On a grid with more voxels along an axis, the Gaussians widen in step."""
_ROUNDING = 1e-6
"""Detail below this share of the brightest voxel is none."""
_FEWEST_VOXELS = 9
"""A speck can fill eight voxels, and two people can have the same one."""
_WELL_INSIDE, _ENOUGH_INSIDE = 0.97, 200

_SAME = 1 - 1e-6
"""The correlation from which two fingerprints differ by rounding alone."""
_FEWEST_POINTS_IF_SAME, _FEWEST_POINTS = 4, 30
"""Detail at fewer points identifies nobody: different people's small lesions can be alike."""
_FAINT = 0.01
"""Points below this share of a fingerprint's peak are left out."""
_SUSPECTS, _WITNESSES = 3, 16
"""Of a scan's nearest neighbours: how many may be its copies, and how many then explain it."""
_WORTH_A_LOOK = 0.4
"""The least correlation of a copy, before its neighbours have explained any."""
_AGREEMENT = 0.75
_STANDARD_ERRORS = 3.0
_REFITS = 6
_BLOCK = 512
_TINY = 1e-30


def fingerprint(volume: np.ndarray) -> np.ndarray:
    """Sample a prepared scan's detail in two bands, in at most 7 kB.

    Parameters
    ----------
    volume
        ``[x, y, z]``, in any units.

    Returns
    -------
    numpy.ndarray
        float16 ``[2, points]``, the finer band first, with a peak of 1. A scan that is
        blank, or nearly so, gives zeros.
    """
    brightest = max(volume.max(), -volume.min()) or np.float32(1)
    bands = -np.diff([_sampled(volume, width) / brightest for width in _WIDTHS], axis=0)
    # A mask's edge does not blur with the image, so it is left out where enough lies within it.
    inside = _sampled((volume != 0).astype(np.float32), _WIDTHS[-1]) > _WELL_INSIDE
    if np.count_nonzero(inside) >= _ENOUGH_INSIDE:
        bands[:, ~inside] = 0
    peak = np.abs(bands).max()
    if peak < _ROUNDING or np.count_nonzero(volume) < _FEWEST_VOXELS:
        return np.zeros(bands.shape, np.float16)
    return (bands / peak).astype(np.float16)


def _sampled(volume: np.ndarray, width: float) -> np.ndarray:
    """Blur a volume, and return its values at a lattice of points."""
    sigma = width * max(1.0, max(volume.shape) / _FINEST_GRID)
    counts = [min(_POINTS_PER_AXIS, (size + 1) // 2) for size in volume.shape]
    matrices = [gaussian_matrix(s, sigma, n) for s, n in zip(volume.shape, counts, strict=True)]
    return filter_axes(volume, matrices).ravel()


def find_copies(fingerprints: np.ndarray, start: int = 0) -> list[tuple[int, int]]:
    """Find the pairs of scans that are copies of each other.

    Parameters
    ----------
    fingerprints
        ``[scans, 2, points]``, of scans on one grid.
    start
        Only pairs with a scan from this position on are looked for.

    Returns
    -------
    list of (int, int)
        Positions, the lower first.
    """
    if len(fingerprints) < 2:
        return []
    typical = fingerprints.mean(axis=0, dtype=np.float32)
    suspects = int(np.clip((len(fingerprints) - 1) // 4, 1, _SUSPECTS))
    pairs = set()
    for scan, nearest, correlations in _neighbours(fingerprints, typical, start, suspects):
        own, witnesses = fingerprints[scan], fingerprints[nearest[suspects:]]
        for rank, other in enumerate(nearest[correlations > _WORTH_A_LOOK].tolist()):
            if _are_the_same(own, fingerprints[other]) or (
                rank < suspects and _agreement(own, fingerprints[other], witnesses) > _AGREEMENT
            ):
                pairs.add((min(scan, other), max(scan, other)))
    return sorted(pairs)


def _neighbours(
    fingerprints: np.ndarray, typical: np.ndarray, start: int, suspects: int
) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """Yield each scan with its nearest others and their correlations, in what is not typical."""
    detail = fingerprints[:, 0].astype(np.float32)
    if len(detail) > 3:  # Both bands of the mean of fewer could span the scans themselves.
        basis = np.linalg.qr(typical.T)[0]
        detail -= detail @ basis @ basis.T
    detail /= np.linalg.norm(detail, axis=1, keepdims=True).clip(1e-12)
    count = min(suspects + _WITNESSES, len(detail) - 1)
    for first in range(start, len(detail), _BLOCK):
        for scan, row in enumerate(detail[first : first + _BLOCK] @ detail.T, first):
            row[scan] = -np.inf
            nearest = np.argpartition(-row, count - 1)[:count]
            nearest = nearest[np.argsort(-row[nearest])]
            yield scan, nearest, row[nearest]


def _spread(detail: np.ndarray) -> float:
    """Count the points that carry a fingerprint's detail, the faint ones in part."""
    return float(np.abs(detail).sum() ** 2 / max(detail @ detail, _TINY))


def _are_the_same(first: np.ndarray, second: np.ndarray) -> bool:
    one, other = first.ravel().astype(float), second.ravel().astype(float)
    return _spread(one) >= _FEWEST_POINTS_IF_SAME and _correlation(one, other) > _SAME


def _agreement(first: np.ndarray, second: np.ndarray, witnesses: np.ndarray) -> float:
    """Return a lower bound on the correlation of what the witnesses leave unexplained."""
    pair = np.stack([first[0], second[0]]).astype(float)
    points = (np.abs(pair) > _FAINT).any(axis=0) & pair.all(axis=0)
    spread = min(map(_spread, pair[:, points]))
    if spread < _FEWEST_POINTS or not len(witnesses):
        return 0.0
    pair, witnesses = pair[:, points].T, witnesses[..., points].astype(float)
    # The coarser band stands for a change of resolution.
    explanations = np.vstack([witnesses[:, 0], witnesses[:, 1].mean(axis=0)]).T
    allowance = _STANDARD_ERRORS / np.sqrt(spread - len(witnesses))
    # A lesion that only these two have would tilt a plain fit, and leave them a likeness
    # everywhere. So the fit is repeated with less weight on the places that it explains worst.
    weights = np.ones((len(pair), 1))
    for _ in range(_REFITS):
        fit = np.linalg.lstsq(explanations * weights, pair * weights, rcond=None)[0]
        rest = pair - explanations @ fit
        limit = np.median(np.abs(rest), axis=0).clip(_TINY)
        # Clipping gives every point a like say, so that no one place decides.
        correlation = _correlation(*rest.clip(-limit, limit).T)
        agreement = float(np.tanh(np.arctanh(np.clip(correlation, 0, _SAME)) - allowance))
        if agreement < _AGREEMENT:
            break
        weights = 1 / (np.abs(rest) / limit).max(axis=1, keepdims=True).clip(1)
    return agreement


def _correlation(one: np.ndarray, other: np.ndarray) -> float:
    return float(one @ other / max(np.linalg.norm(one) * np.linalg.norm(other), _TINY))
