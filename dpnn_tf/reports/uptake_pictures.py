"""Slices and surface views of uptake and of z-scores, on fixed colour scales."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import LinearSegmentedColormap
from scipy import ndimage

from data_tools.norms.surface import SurfaceView, surface_views
from data_tools.scan.grid import MNI_GRID
from dpnn_tf.reports.strips import SIDES, picture_uri, upright

Z_SHOWN_FROM, Z_LIMIT = 2.0, 6.0
UPTAKE_LIMIT = 1.7
"""The end of the uptake scale, in multiples of the whole-brain mean."""

_LEVELS_MM = (-32, -12, 0, 12, 28, 42, 56)
"""Through the cerebellum and pons, midbrain, putamen, caudate and thalamus, and cortex thrice."""
_ZOOM = 3
_MARGIN_VOXELS = 3

_UPTAKE_COLOURS = LinearSegmentedColormap.from_list(
    "uptake", [(0, 0, 0), *colormaps["turbo"](np.linspace(0, 1, 12))[:, :3]]
)
_LOW_COLOURS = LinearSegmentedColormap.from_list("low", ["#1f49d8", "#18a8f0", "#b9ffff"])
_HIGH_COLOURS = LinearSegmentedColormap.from_list("high", ["#c8281c", "#f08a18", "#fff08a"])


@dataclass(frozen=True)
class Picture:
    """One view. Its labels stay text, which the page lays over it."""

    uri: str
    aspect: float
    sides: tuple[str, str]
    caption: str
    hemisphere: str = ""
    """L or R for a view of one hemisphere, whose edges are then front and back."""


def uptake_colours(uptake: np.ndarray) -> np.ndarray:
    """Return RGB in [0, 1] for uptake relative to the whole-brain mean."""
    return _UPTAKE_COLOURS(uptake / UPTAKE_LIMIT)[..., :3]


def z_colours(z: np.ndarray, uptake: np.ndarray) -> np.ndarray:
    """Return RGB in [0, 1]: blue where z is low, red where it is high, and else grey uptake."""
    colours = np.repeat((0.9 * uptake / UPTAKE_LIMIT).clip(0, 1)[..., None], 3, axis=-1)
    strength = (np.abs(z) - Z_SHOWN_FROM) / (Z_LIMIT - Z_SHOWN_FROM)
    for scale, shown in ((_LOW_COLOURS, z <= -Z_SHOWN_FROM), (_HIGH_COLOURS, z >= Z_SHOWN_FROM)):
        colours[shown] = scale(strength[shown])[:, :3]
    return colours


@cache
def colour_bars() -> dict[str, str]:
    """Return the two scales as pictures, from their lowest value to their highest."""
    ramp = np.linspace(0, 1, 240)[None]
    z = z_colours(Z_LIMIT * (2 * ramp - 1), np.full_like(ramp, 1.2))
    return {
        "uptake": picture_uri(_bytes(uptake_colours(UPTAKE_LIMIT * ramp))),
        "z": picture_uri(_bytes(z)),
    }


def slice_pictures(uptake: np.ndarray, z: np.ndarray) -> dict[str, list[Picture]]:
    """Draw axial slices of two volumes on the MNI grid, from the bottom up, left on the left."""
    rows: dict[str, list[Picture]] = {"uptake": [], "z": []}
    for level_mm in _LEVELS_MM:
        at = round((level_mm - MNI_GRID.origin_mm[2]) / MNI_GRID.voxel_mm)
        uptake_slice, z_slice = (_enlarged(upright(volume[..., at])) for volume in (uptake, z))
        labels = (
            SIDES["axial"],
            f"{level_mm:+} mm".replace("-", "\N{MINUS SIGN}").replace("+0", "0"),
        )
        rows["uptake"].append(_picture(uptake_colours(uptake_slice), *labels))
        rows["z"].append(_picture(z_colours(z_slice, uptake_slice), *labels))
    return rows


def surface_pictures(uptake: np.ndarray, z: np.ndarray) -> dict[str, list[Picture]]:
    """Draw each of the `surface_views`, given two values for each of the `surface_peaks`."""
    rows: dict[str, list[Picture]] = {"uptake": [], "z": []}
    start = 0
    for number, view in enumerate(surface_views(MNI_GRID)):
        own = slice(start, start + len(view.facing))
        start = own.stop
        nearest, cover, light = _canvas(number)
        peaks, scores = _enlarged(uptake[own][nearest]), _enlarged(z[own][nearest])
        hemisphere = {"left": "L", "right": "R"}.get(view.name.split()[0], "")
        labels = view.sides, view.name.capitalize(), hemisphere
        # Uptake is not shaded, since a darker colour would read as another value.
        rows["uptake"].append(_picture(uptake_colours(peaks) * cover, *labels))
        rows["z"].append(_picture(z_colours(scores, peaks * light) * cover, *labels))
    return rows


@cache
def _canvas(number: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each pixel's nearest point of a view, and enlarged, its smooth outline and shading."""
    view: SurfaceView = surface_views(MNI_GRID)[number]
    outline = np.pad(view.outline, _MARGIN_VOXELS)
    points = np.zeros(outline.shape, int)
    points[outline] = np.arange(len(view.facing))
    _, closest = ndimage.distance_transform_edt(~outline, return_indices=True)
    nearest = points[tuple(closest)]
    edge = _enlarged(ndimage.gaussian_filter(outline.astype(np.float32), 1))
    cover = (0.5 + 6 * (edge - 0.5)).clip(0, 1)
    return nearest, cover[..., None], _enlarged(0.55 + 0.6 * view.facing[nearest])


def _enlarged(values: np.ndarray) -> np.ndarray:
    """Interpolate values, not colours, so that no pixel has a colour that is off the scale."""
    return ndimage.zoom(values, _ZOOM, order=1, mode="nearest", grid_mode=True)


def _bytes(colours: np.ndarray) -> np.ndarray:
    return np.round(255 * colours).astype(np.uint8)


def _picture(
    colours: np.ndarray, sides: tuple[str, str], caption: str, hemisphere: str = ""
) -> Picture:
    uri = picture_uri(_bytes(colours), lossy=True)
    return Picture(uri, colours.shape[1] / len(colours), sides, caption, hemisphere)
