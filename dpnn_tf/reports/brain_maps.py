"""Attribution over slices of a scan, and projections, on scales shared by what is compared."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from data_tools.scan.grid import Grid
from data_tools.scan.settings import Modality
from dpnn_tf.reports.colours import DEVIATION, EVIDENCE, Scale
from dpnn_tf.reports.strips import Panel, Strip, strip_of, upright

MOST_MAPS = 6
_FDG_LEVELS_MM = (-32, -12, 0, 12, 32, 52)
"""Through the cerebellum and pons, midbrain, putamen, caudate and thalamus, and cortex twice."""
BRIGHTEST = 0.85
"""Beneath evidence the scan is dimmed to this, so that the brightest evidence stands out."""


@dataclass(frozen=True)
class Overlay:
    """A scan and its attribution, both ``[x, y, z]``, ready to draw."""

    grey: np.ndarray
    """In [0, 1]."""
    evidence: np.ndarray
    """Log-odds per millilitre, which unlike log-odds per voxel is the same on any grid."""
    grid: Grid
    modality: Modality

    @classmethod
    def of(
        cls, volume: np.ndarray, attribution: np.ndarray, grid: Grid, modality: Modality
    ) -> Self:
        """Scale a volume to grey levels, and its attribution to evidence per millilitre."""
        black = 0.0 if modality == "fdg" else volume.min()
        above = volume[volume > black]
        span = np.quantile(above, 0.998) - black if above.size else 1
        grey = ((volume - black) / span).clip(0, 1)
        return cls(grey, attribution * 1000 / grid.voxel_mm**3, grid, modality)

    def strip(self, scale: Scale | None) -> Strip:
        """Draw a sagittal slice, then axial ones upwards. Without a scale, the scan alone."""
        panels = []
        for axis, at in self._cuts():
            grey, evidence = (upright(array.take(at, axis)) for array in (self.grey, self.evidence))
            pixels = scale.paint(evidence, BRIGHTEST * grey) if scale else (255 * grey).round()
            position_mm = round(self.grid.origin_mm[axis] + at * self.grid.voxel_mm)
            plane, name = ("axial", "z") if axis else ("sagittal", "x")
            panels.append(Panel(pixels.astype(np.uint8), plane, f"{name} = {position_mm}"))
        return strip_of(panels)

    def _cuts(self) -> list[tuple[int, int]]:
        """Choose axes and indices: fixed levels for FDG, or else equal shares of the evidence."""
        grid = self.grid
        if self.modality == "fdg":
            x = -grid.origin_mm[0] / grid.voxel_mm
            levels = (np.array(_FDG_LEVELS_MM) - grid.origin_mm[2]) / grid.voxel_mm
        else:
            mass = np.abs(self.evidence) if self.evidence.any() else self.grey + 1e-6
            x, below = mass.sum(axis=(1, 2)).argmax(), mass.sum(axis=(0, 1)).cumsum()
            levels = np.searchsorted(below, below[-1] * np.linspace(0.1, 0.9, len(_FDG_LEVELS_MM)))
        heights = np.unique(levels.round().clip(0, grid.shape[2] - 1))
        return [(0, int(np.clip(round(x), 0, grid.shape[0] - 1))), *((2, int(z)) for z in heights)]


def evidence_scale(overlays: Sequence[Overlay]) -> Scale:
    """Fit one colour scale to the evidence of several scans."""
    return Scale.fitted(EVIDENCE, (overlay.evidence for overlay in overlays), 0.999)


@dataclass(frozen=True)
class Projections:
    """Draws ``[y, z, maps]`` projections as departures from what is neutral for their network.

    Several maps are deviations already, each about a level of its own. A lone map is mostly
    anatomy, so it is drawn in grey and then less the mean of the classes.
    """

    neutral: np.ndarray
    scale: Scale

    @classmethod
    def fitted(cls, typical: Sequence[np.ndarray], shown: Sequence[np.ndarray]) -> Self:
        """Find the neutral level from the classes' ``typical`` means, and a scale for ``shown``."""
        lone = typical[0].shape[-1] == 1
        neutral = np.mean(typical, axis=0) if lone else np.median(typical, axis=(0, 1, 2))
        return cls(neutral, Scale.fitted(DEVIATION, [np.subtract(shown, neutral)], 0.998))

    @property
    def maps(self) -> int:
        return self.neutral.shape[-1]

    @property
    def drawn(self) -> int:
        return min(self.maps, MOST_MAPS)

    def strip(self, projection: np.ndarray, most: int = MOST_MAPS) -> Strip:
        departures = np.moveaxis(projection - self.neutral, -1, 0)[:most]
        panels = {f"map {n}": self.scale.paint(upright(d)) for n, d in enumerate(departures, 1)}
        if self.maps == 1:
            grey = (upright(projection[..., 0]) - self.neutral.min()) / (np.ptp(self.neutral) or 1)
            pixels = np.dstack([(255 * grey.clip(0, 1)).round().astype(np.uint8)] * 3)
            panels = {"projection": pixels, "difference": panels["map 1"]}
        return strip_of([Panel(pixels, "sagittal", name) for name, pixels in panels.items()])

    def strips(self, projections: Mapping[str, np.ndarray]) -> dict[str, Strip]:
        return {name: self.strip(projection) for name, projection in projections.items()}
