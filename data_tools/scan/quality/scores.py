"""Numbers that tell a whole FDG brain in MNI space from anything else."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from data_tools.scan.filters import smooth
from data_tools.scan.intensity import scale_intensity
from data_tools.scan.space.template import TEMPLATE_GRID, tissue, uptake_of


@dataclass(frozen=True)
class _Regions:
    """Flat indices into `TEMPLATE_GRID`."""

    brain: np.ndarray
    core: np.ndarray
    """Grey matter that even a tight brain mask keeps."""
    cortex: np.ndarray
    white: np.ndarray
    striatum: np.ndarray
    ventricles: np.ndarray
    scalp: np.ndarray
    trends: np.ndarray
    """``[10, brain]``: orthonormal polynomials up to the second degree."""


@cache
def _regions() -> _Regions:
    x, y, z = np.broadcast_arrays(*TEMPLATE_GRID.axes_mm())
    grey, brain = tissue().grey, tissue().brain
    inside = smooth(brain, passes=2) > 0.6
    powers = [np.ones(inside.sum()), x[inside], y[inside], z[inside]]
    products = [a * b for i, a in enumerate(powers) for b in powers[i:]]
    masks = {
        "brain": inside,
        "core": (grey > 0.3) & (smooth(brain) > 0.8),
        "cortex": (grey > 0.6) & (z > 25),
        "white": (smooth(tissue().white, passes=2) > 0.85) & (z > 20),
        "striatum": (grey > 0.5) & (abs(abs(x) - 19) < 12) & (abs(y - 5) < 15) & (abs(z - 4) < 10),
        "ventricles": (brain < 0.3) & (abs(x) < 24) & (abs(y + 10) < 35) & (abs(z - 18) < 10),
        "scalp": (abs(np.log10(smooth(brain, passes=8) + 1e-9) + 1.5) < 0.5) & (z > 20),
    }
    return _Regions(
        **{name: np.flatnonzero(mask) for name, mask in masks.items()},
        trends=np.linalg.qr(np.transpose(products))[0].T.astype(np.float32, order="C"),
    )


def _detail(voxels: np.ndarray) -> np.ndarray:
    """The brain's voxels less their smooth trend, as a unit vector."""
    regions = _regions()
    values = voxels.take(regions.brain)
    values = values - (regions.trends @ values) @ regions.trends
    return values / (np.linalg.norm(values) or 1)


@cache
def _template_detail() -> np.ndarray:
    return _detail(uptake_of(None))


def score(on_template_grid: np.ndarray) -> dict[str, float]:
    """Ratios are to the upper quartile of the cortex, which disease leaves nearly alone."""
    regions = _regions()
    voxels = scale_intensity(on_template_grid, "global_mean")
    smoothed = smooth(voxels)
    cortex = max(_quantile(voxels, regions.cortex, 0.75), 1e-3)
    return {
        "likeness": float(_detail(smoothed) @ _template_detail()),
        "coverage": float((voxels.take(regions.core) > 0.08).mean()),
        "white_to_cortex": _quantile(voxels, regions.white, 0.5) / cortex,
        "ventricles_to_cortex": _quantile(voxels, regions.ventricles, 0.5) / cortex,
        "scalp_to_cortex": _quantile(voxels, regions.scalp, 0.75) / cortex,
        "striatum_to_cortex": _quantile(smoothed, regions.striatum, 0.9) / cortex,
    }


def _quantile(voxels: np.ndarray, region: np.ndarray, share: float) -> float:
    rank = int(share * len(region))
    return float(np.partition(voxels.take(region), rank)[rank])
