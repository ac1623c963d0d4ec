"""How far a nearly aligned brain is from the template, whatever its pattern of uptake.

Plain correlation shrinks a dim cerebellum and so takes disease for shape. Here the scan is fitted,
by Gauss-Newton steps, as

    scan(A x) = gain(x) template(x) + tissue, blur and background terms,

with a smooth gain, so that only edges and anatomy decide the affine map A. It is cheap enough
to run on every scan.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from nibabel.affines import apply_affine
from scipy import ndimage

from data_tools.scan.filters import smooth
from data_tools.scan.intensity import scale_intensity
from data_tools.scan.settings import Template
from data_tools.scan.space.template import TEMPLATE_GRID, tissue, uptake_of
from data_tools.scan.volume import Volume

_GAIN_TERMS = (3, 4, 3)
"""Cosines along x, y and z: a gain that changes over about 60 mm."""
_MOST_STEPS = 25
_LARGEST_STEP_MM = 8.0
_REACH_MM = 20.0
_HOTTEST = 2.5
"""In global means. Tumours and the like are cut off here, so that they do not steer the fit."""


@dataclass(frozen=True)
class Fit:
    mni_to_scan: np.ndarray
    explained: float
    """The share of the scan's variance, in and around the brain, that the fit accounts for."""

    @property
    def is_head_sized(self) -> bool:
        """A search can collapse and come out mirrored. That fits as well, and must not count."""
        linear = self.mni_to_scan[:3, :3]
        stretches = np.linalg.svd(linear, compute_uv=False)
        return bool(np.linalg.det(linear) > 0 and stretches.min() > 0.6 and stretches.max() < 1.35)

    @property
    def turn_degrees(self) -> float:
        left, _, right = np.linalg.svd(self.mni_to_scan[:3, :3])
        return float(np.degrees(np.arccos(np.clip((np.trace(left @ right) - 1) / 2, -1, 1))))

    @property
    def is_upright(self) -> bool:
        return self.turn_degrees < 70


def comparable(voxels: np.ndarray) -> np.ndarray:
    """4 mm voxels scaled, capped and smoothed like a template. Voxels without data stay zero."""
    return smooth(scale_intensity(voxels, "global_mean").clip(0, _HOTTEST)) * (voxels != 0)


class Aligner:
    def __init__(self, template: Template | None) -> None:
        self.uptake = uptake = uptake_of(template)
        brain = tissue().brain
        i, j, k = np.indices(brain.shape) % 2
        # An even quarter of the voxels is plenty for images this smooth.
        self._used = used = (smooth(brain, passes=6) > 0.05) & (i == j) & (j == k)
        self._deep = (smooth(brain, passes=2) > 0.7)[used]
        self._points_mm = apply_affine(TEMPLATE_GRID.voxel_to_world, np.argwhere(used))
        self._brain_mm = np.c_[self._points_mm, np.ones(used.sum())][brain[used] > 0.5][::3]

        cosines = [
            np.cos(np.outer(np.arange(terms), (at + 0.5) * np.pi / size)).astype(np.float32)
            for terms, at, size in zip(_GAIN_TERMS, np.nonzero(used), used.shape, strict=True)
        ]
        gains = [
            x * y * z * uptake[used] for x in cosines[0] for y in cosines[1] for z in cosines[2]
        ]
        others = [smooth(tissue().white, 2), smooth(uptake, 2), smooth(brain, 24), brain * 0 + 1]
        slopes = [slope[used] for slope in np.gradient(uptake, TEMPLATE_GRID.voxel_mm)]
        levers = [*self._points_mm.T.astype(np.float32) / 50, np.float32(1)]
        motions = [slope * lever for slope in slopes for lever in levers]
        self._terms = np.array(motions + gains + [other[used] for other in others], np.float32)
        self._gram = _gram(self._terms)
        self._level = float(uptake[used][self._deep].mean())

    def displacement_mm(self, mni_to_scan: np.ndarray) -> float:
        """How far the map moves the brain's voxels, on average."""
        moves = self._brain_mm @ (mni_to_scan - np.eye(4)).T
        return float(np.linalg.norm(moves, axis=1).mean())

    def fit(self, head: Volume, start: np.ndarray, tolerance_mm: float) -> Fit:
        """Step from ``start`` until a step is below the tolerance. ``head`` is `comparable`."""
        mni_to_scan = start
        for _ in range(_MOST_STEPS):
            step, explained = self._step(self._sample(head, mni_to_scan))
            size_mm = self.displacement_mm(np.eye(4) + step)
            step *= _LARGEST_STEP_MM / max(size_mm, _LARGEST_STEP_MM)
            mni_to_scan = mni_to_scan @ np.linalg.inv(np.eye(4) + step)
            travelled_mm = self.displacement_mm(np.linalg.solve(start, mni_to_scan))
            if size_mm < tolerance_mm or travelled_mm > _REACH_MM:
                break
        return Fit(mni_to_scan, explained)

    def _sample(self, head: Volume, mni_to_scan: np.ndarray) -> np.ndarray:
        mni_to_voxel = np.linalg.solve(head.voxel_to_world, mni_to_scan)
        at = apply_affine(mni_to_voxel, self._points_mm).T
        return ndimage.map_coordinates(head.voxels, at, order=1, mode="nearest")

    def _step(self, seen: np.ndarray) -> tuple[np.ndarray, float]:
        """D, such that the scan shows at x what the template has at x + D x; and the fit's R2."""
        gram, unseen = self._gram, self._deep & (seen == 0)
        if unseen.mean() > 0.002:
            # Brain beyond the field of view says nothing about size, nor does the cut's edge.
            gap = np.zeros(self._used.shape, np.float32)
            gap[self._used] = unseen
            unseen = (smooth(gap, passes=4)[self._used] > 0.005) | (seen == 0)
            gram, seen = gram - _gram(self._terms[:, unseen]), seen * ~unseen
        else:
            unseen[:] = False
        level = seen[self._deep].sum() / max((self._deep & ~unseen).sum(), 1) / self._level
        if level <= 0 or not (variance := seen[~unseen].var() * (~unseen).sum()):
            return np.zeros((4, 4)), 0.0
        products = (self._terms @ seen).astype(float)
        weights = np.linalg.solve(gram + 1e-3 * np.eye(len(gram)), products)
        step = np.zeros((4, 4))
        step[:3] = weights[:12].reshape(3, 4) / (50, 50, 50, 1) / level
        return step, float(1 - (seen @ seen - weights @ products) / variance)


def _gram(terms: np.ndarray) -> np.ndarray:
    terms = terms.astype(float)
    return terms @ terms.T


aligner_for = lru_cache(maxsize=4)(Aligner)
