"""Finding where a registered scan has no data, and filling that in.

What a scanner did not see, or software set to zero, would otherwise pass for low uptake: a
cerebellum that is cut off looks like MSA.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import ndimage

from data_tools.scan.filters import filter_axes, gaussian_matrix, smooth
from data_tools.scan.grid import Grid
from data_tools.scan.resampling import resample
from data_tools.scan.space.template import TEMPLATE_GRID, on_grid, solid_brain, tissue
from data_tools.scan.volume import Volume

_FAINT = 0.05
"""No tissue has less than this share of the brain's mean uptake."""
_BLANK = 0.01
"""Even the skull has this share, where a brain falls short of the template's outline."""
_SMEAR_MM = 12.0
"""A cut that was smoothed afterwards dims what lies this close to where the signal ends."""
_PARTLY_FULL = 0.85
"""Right beside a gap, a voxel with less than this share of the expected uptake is part of it."""
_BASE_MM = 8.0
_DIM_BASE = 0.78
"""Against the template, whole cerebella keep more than 0.8 of their uptake `_BASE_MM` higher."""


@dataclass(frozen=True)
class Completed:
    """A registered scan whose gaps have been filled."""

    volume: np.ndarray
    """``[x, y, z]`` with its gaps filled."""
    coverage: float
    """The share of the brain, within the grid, that the scan showed."""


def complete(volume: np.ndarray, has_data: np.ndarray, grid: Grid, uptake: np.ndarray) -> Completed:
    """Fill a scan's gaps with the template, scaled to the scan's own uptake nearby.

    The local scaling keeps a dim cerebellum dim.

    Parameters
    ----------
    volume
        ``[x, y, z]`` in MNI space, on ``grid``.
    has_data
        Boolean ``[x, y, z]``: false beyond the field of view, and where it was zero or NaN.
    uptake
        The template, on `TEMPLATE_GRID`.
    """
    volume = volume * has_data
    coarse, seen = _coarse(volume, grid), _coarse(has_data, grid)
    smeared = _near_smoothed_cut(coarse, seen)
    sound = has_data & ~_reaches(smeared, 0.5, grid)
    sound &= ~_dim_base(volume, uptake, has_data, grid)

    # A cut that was interpolated leaves a layer of voxels that are only partly full.
    beside_cut = _reaches(smooth((1 - seen) * _core()), 0.1, grid)
    filling = _expected_scan(coarse, uptake, _coarse(sound & ~beside_cut, grid), grid)
    sound &= ~(beside_cut & (volume < _PARTLY_FULL * filling))

    absent = ~sound & (volume <= filling / 2)
    return Completed(np.where(sound, volume, filling), _coverage(_coarse(absent, grid), smeared))


def _coarse(voxels: np.ndarray, grid: Grid) -> np.ndarray:
    """Average onto `TEMPLATE_GRID`; truth values become shares."""
    volume = Volume(voxels.astype(np.float32, copy=False), grid.voxel_to_world)
    return resample(volume, TEMPLATE_GRID, reach_mm=TEMPLATE_GRID.voxel_mm)


def _reaches(coarse: np.ndarray, level: float, grid: Grid) -> np.ndarray:
    """Choose the voxels of ``grid`` at which an image on `TEMPLATE_GRID` is at least a level."""
    if coarse.max() < level:  # as in most scans
        return np.zeros(grid.shape, bool, order="F")
    return on_grid(coarse, grid) >= level


def _near_smoothed_cut(uptake: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """Choose the coarse voxels near brain that has data but next to no signal."""
    inside, within_reach = solid_brain() > 0.8, solid_brain() > 0.4
    level = uptake[inside].sum() / max(seen[inside].sum(), 1)
    empty = uptake <= _FAINT * level * seen
    blank = uptake <= _BLANK * level * seen
    faint = ((empty & inside) | (blank & within_reach)) & (seen > 0.5)
    if faint.any():  # Wide ventricles are faint too, but a cut comes from outside.
        outside = ~within_reach
        outside[..., 0] = True
        faint &= ndimage.binary_propagation(empty & outside, mask=empty)
        faint = ndimage.binary_propagation(faint, mask=empty & within_reach & (seen > 0.5))
    if not faint.any():
        return faint
    return ndimage.distance_transform_edt(~faint, TEMPLATE_GRID.voxel_mm) <= _SMEAR_MM


def _dim_base(
    volume: np.ndarray, uptake: np.ndarray, has_data: np.ndarray, grid: Grid
) -> np.ndarray:
    """Choose the lowest voxels, where the cerebellum is suddenly dimmer than just above.

    The grid ends within the cerebellum, and so do many scans. If such a scan was interpolated or
    smoothed, its last slices are dim, while the emptiness that would explain it is off the grid.
    """
    slices = round(_BASE_MM / grid.voxel_mm)
    matrices = [gaussian_matrix(size, 15 / grid.voxel_mm) for size in grid.shape[:2]]
    matrices.append(np.eye(2 * slices, dtype=np.float32))
    expected = on_grid(uptake, grid.model_copy(update={"shape": (*grid.shape[:2], 2 * slices)}))
    cerebellum = _cerebellar_columns(grid) & has_data[..., : 2 * slices]
    seen, wanted = (
        filter_axes(voxels[..., : 2 * slices] * cerebellum, matrices)
        for voxels in (volume, expected)
    )
    # Far from the cerebellum, its mean decides.
    seen, wanted = (voxels + 0.3 * voxels.mean(axis=(0, 1)) for voxels in (seen, wanted))
    gain = seen / np.maximum(wanted, 1e-9)
    is_dim = (gain[..., :slices] < _DIM_BASE * gain[..., slices:]) & (wanted[..., :slices] > 0)
    dim = np.zeros(grid.shape, bool, order="F")
    for above in range(slices // 2 + 1):  # the dimming fades out over a few millimetres more
        dim[..., above : above + slices] |= is_dim
    return dim


@cache
def _cerebellar_columns(grid: Grid) -> np.ndarray:
    """Return boolean ``[x, y, 1]``: where the grid's lowest slice is well inside the cerebellum."""
    return (on_grid(solid_brain(), grid)[..., :1] > 0.95) & (grid.axes_mm()[1] < -45)


def _expected_scan(
    scan: np.ndarray, template: np.ndarray, sound: np.ndarray, grid: Grid
) -> np.ndarray:
    """Return the template on ``grid``, as sharp and as bright as the scan's sound brain."""
    used = (sound > 0.99) & (solid_brain() > 0.6)
    template = _as_sharp_as(scan, template, used)
    return on_grid(template * _local_gain(scan, template, used), grid)


def _as_sharp_as(scan: np.ndarray, template: np.ndarray, used: np.ndarray) -> np.ndarray:
    """Blur or sharpen the template by as much as fits the scan best."""
    gain = smooth(scan * used, 24)[used] / np.maximum(smooth(template * used, 24)[used], 1e-12)
    blurring = smooth(template, 2) - template
    terms = np.stack([gain * template[used], gain * blurring[used]], axis=1)
    (level, blur), *_ = np.linalg.lstsq(terms, scan[used])
    return np.maximum(template + np.clip(blur / max(level, 0.1), -2, 1) * blurring, template / 4)


def _local_gain(scan: np.ndarray, template: np.ndarray, used: np.ndarray) -> np.ndarray:
    """Return the ratio of a scan to the template in the nearest voxels that are ``used``."""

    def nearby(voxels: np.ndarray) -> np.ndarray:
        return smooth(voxels, 4) + 1e-2 * smooth(voxels, 24) + 1e-5 * voxels.mean()

    return nearby(scan * used) / np.maximum(nearby(template * used), 1e-12)


def _coverage(absent: np.ndarray, smeared: np.ndarray) -> float:
    """Return the share of the brain that is there. A gap that only grazes it does not count."""
    deep = (absent > 0.5) & (_core() | smeared)
    near_deep = smooth(deep.astype(np.float32), passes=4) > 1e-3
    return 1 - float((absent * near_deep)[solid_brain() > 0.5].mean())


@cache
def _core() -> np.ndarray:
    """Choose the tissue that even a tight skull-strip keeps."""
    return (smooth(solid_brain()) > 0.9) & (smooth(tissue().brain) > 0.8)
