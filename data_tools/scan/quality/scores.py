"""Numbers that tell a whole FDG brain in MNI space from anything else."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from data_tools.scan.filters import smooth
from data_tools.scan.intensity import scale_intensity
from data_tools.scan.space.template import TEMPLATE_GRID, tissue, uptake_of

_HOTTEST = 1.3
"""Relative to the cortex. Uptake is capped here, so that a tumour does not decide the likeness."""


@dataclass(frozen=True)
class _Regions:
    """Flat indices into `TEMPLATE_GRID`."""

    brain: np.ndarray
    cortex: np.ndarray
    white: np.ndarray
    striatum: np.ndarray
    ventricles: np.ndarray
    scalp: np.ndarray
    air: np.ndarray
    trends: np.ndarray
    """``[10, brain]``: orthonormal polynomials up to the second degree."""


@cache
def _regions() -> _Regions:
    """Draw the regions from the tissue maps and MNI coordinates."""
    x, y, z = np.broadcast_arrays(*TEMPLATE_GRID.axes_mm())
    grey, brain = tissue().grey, tissue().brain
    inside = smooth(brain, passes=2) > 0.6
    powers = [np.ones(inside.sum()), x[inside], y[inside], z[inside]]
    products = [a * b for i, a in enumerate(powers) for b in powers[i:]]
    halo = smooth(brain, passes=8)
    masks = {
        "brain": inside,
        "cortex": (grey > 0.6) & (z > 25),
        "white": (smooth(tissue().white, passes=2) > 0.85) & (z > 20),
        "striatum": (grey > 0.5) & (abs(abs(x) - 19) < 12) & (abs(y - 5) < 15) & (abs(z - 4) < 10),
        "ventricles": (brain < 0.3) & (abs(x) < 24) & (abs(y + 10) < 35) & (abs(z - 18) < 10),
        "scalp": (halo > 0.01) & (halo < 0.1) & (z > 20),
        "air": (smooth(brain, passes=24) < 0.02) & (z > 40),
    }
    return _Regions(
        **{name: np.flatnonzero(mask) for name, mask in masks.items()},
        trends=np.linalg.qr(np.transpose(products))[0].T.astype(np.float32, order="C"),
    )


def _detail(voxels: np.ndarray) -> np.ndarray:
    """Return the brain's voxels less their smooth trend, as a unit vector."""
    regions = _regions()
    values = voxels.take(regions.brain)
    values = values - (regions.trends @ values) @ regions.trends
    return values / (np.linalg.norm(values) or 1)


@cache
def _template_detail() -> np.ndarray:
    return _detail(uptake_of(None))


def score(on_template_grid: np.ndarray) -> dict[str, float]:
    """Compare a registered scan with the built-in template.

    ``likeness`` is their correlation inside the brain, less smooth trends. Ratios are to the upper
    quartile of the cortex, which disease leaves nearly alone.
    """
    regions = _regions()
    voxels = scale_intensity(on_template_grid, "global_mean")
    smoothed = smooth(voxels)
    cortex = max(_quantile(voxels, regions.cortex, 0.75), 1e-3)
    return {
        "likeness": float(_detail(smoothed.clip(max=_HOTTEST * cortex)) @ _template_detail()),
        "white_to_cortex": _quantile(voxels, regions.white, 0.5) / cortex,
        "ventricles_to_cortex": _quantile(voxels, regions.ventricles, 0.5) / cortex,
        "scalp_to_cortex": _quantile(voxels, regions.scalp, 0.75) / cortex,
        "striatum_to_cortex": _quantile(smoothed, regions.striatum, 0.9) / cortex,
    }


def ends_like_a_head(on_template_grid: np.ndarray) -> bool:
    """Return whether there is air above and beside the crown, unlike in a limb or a trunk."""
    regions = _regions()
    cortex = _quantile(on_template_grid, regions.cortex, 0.75)
    return _quantile(on_template_grid, regions.air, 0.75) < 0.4 * cortex


def _quantile(voxels: np.ndarray, region: np.ndarray, share: float) -> float:
    rank = int(share * len(region))
    return float(np.partition(voxels.take(region), rank)[rank])
