"""Fitting the template to a head from a nearby start, whatever its pattern of uptake.

Plain correlation shrinks a dim cerebellum and so takes disease for shape. Here the scan is fitted,
by reweighted Gauss-Newton steps, as

    scan(A x) = gain(x) template(x) + tissue, blur and background terms,

with a smooth gain, so that only edges and anatomy decide the affine map A. Points at which the
scan has no data carry no weight, so a brain that is cut off is not stretched to fit.
"""

from functools import lru_cache

import numpy as np
from scipy import ndimage

from data_tools.scan.filters import smooth
from data_tools.scan.settings import Template
from data_tools.scan.space.fit import USUAL_SIZE, Fit, displacement_mm, lattice, positions
from data_tools.scan.space.head import COARSE_PASSES, Head
from data_tools.scan.space.template import TEMPLATE_GRID, solid_brain, tissue, uptake_of

_LEVER_MM = np.array([50.0, 50.0, 50.0, 1.0])
"""Positions are divided by this, so that each parameter is a motion in mm at the cortex."""
_LARGEST_STEP_MM = 10.0
_MOST_STEPS = 25
_LOWEST_MM = -44.0
"""Many scans end at about z = -50 mm, and are dim just above that."""
_DARK = 0.35
"""Brain with less than this share of the expected uptake is cut off, or destroyed."""
_OUTLIER = 0.3
"""A point that is this far from the model, in units of the template, has half the weight."""


class _Stage:
    """The template as a linear model of a scan's values at a lattice of points.

    The first twelve terms are the changes that small affine motions make. ``gain_terms`` counts
    the gain's cosines along x, y and z, and ``stiffness`` resists changes of proportion.
    """

    def __init__(
        self,
        uptake: np.ndarray,
        chosen: np.ndarray,
        gain_terms: tuple[int, int, int],
        other_terms: list[np.ndarray],
        stiffness: float,
    ) -> None:
        self.chosen = chosen & (TEMPLATE_GRID.axes_mm()[2] >= _LOWEST_MM)
        self.points = positions(self.chosen)
        self.uptake = uptake[self.chosen]
        self.in_brain = solid_brain()[self.chosen] > 0.6
        self.stiffness = stiffness

        levers = self.points / _LEVER_MM[:, None]
        slopes = [slope[self.chosen] for slope in np.gradient(uptake, TEMPLATE_GRID.voxel_mm)]
        motions = [slope * lever for slope in slopes for lever in levers]
        along_x, along_y, along_z = (
            np.cos(np.outer(np.arange(terms), (at + 0.5) * np.pi / size))
            for terms, at, size in zip(gain_terms, self.chosen.nonzero(), chosen.shape, strict=True)
        )
        gains = [x * y * z * self.uptake for x in along_x for y in along_y for z in along_z]
        others = [term[self.chosen] for term in other_terms]
        self.terms = np.array([*motions, *gains, *others, self.points[3]], np.float32)

    def locate(self, head: Head, mni_to_scan: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the points in the head's voxels, and weights that fall to 0 where those end."""
        at = np.linalg.solve(head.voxel_to_world, mni_to_scan)[:3] @ self.points
        last = np.subtract(head.uptake.shape, 1)[:, None]
        depth = np.minimum(at, last - at).min(axis=0)
        return at, (depth + 0.25).clip(0, 1).astype(np.float32)

    def level(self, values: np.ndarray, weights: np.ndarray) -> float:
        """Return the scan's mean uptake in the brain, relative to the template's."""
        weights = weights * self.in_brain
        return max(float(weights @ values) / max(float(weights @ self.uptake), 1e-6), 1e-3)

    def solve(
        self, values: np.ndarray, weights: np.ndarray, mni_to_scan: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the next map, and the residuals."""
        values = values / np.float32(self.level(values, weights))
        root = np.sqrt(weights)
        weighted = self.terms * root
        gram = (weighted @ weighted.T).astype(float) + 1e-2 * np.eye(len(weighted))
        products = (weighted @ (values * root)).astype(float)
        residuals = values - np.linalg.solve(gram, products).astype(np.float32) @ self.terms

        # The worse the template fits, the more the head is held to the template's proportions.
        strength = self.stiffness * float(weights @ residuals**2) / max(weights.sum(), 1)
        gram[:12, :12] += strength * _STRAIN.T @ _STRAIN
        products[:12] += strength * _STRAIN.T @ _distortion(mni_to_scan)

        # The scan shows at x what the template has at x + step x.
        step = np.zeros((4, 4))
        step[:3] = np.linalg.solve(gram, products)[:12].reshape(3, 4) / _LEVER_MM
        step *= _LARGEST_STEP_MM / max(displacement_mm(np.eye(4) + step), _LARGEST_STEP_MM)
        return mni_to_scan @ np.linalg.inv(np.eye(4) + step), residuals


def _without_size(strain: np.ndarray) -> np.ndarray:
    """Keep a symmetric matrix's change of proportions, and a little of its change of size."""
    return (strain - 0.8 * np.trace(strain) / 3 * np.eye(3)).ravel()


def _distortion(mni_to_scan: np.ndarray) -> np.ndarray:
    """Return the logarithmic strain of a map."""
    _, stretches, axes = np.linalg.svd(mni_to_scan[:3, :3])
    return _without_size(axes.T * np.log(stretches / USUAL_SIZE) @ axes)


_UNIT_STEPS = (np.eye(12).reshape(12, 3, 4) / _LEVER_MM)[..., :3]
_STRAIN = np.transpose([_without_size((step + step.T) / 2) for step in _UNIT_STEPS])
"""``[9, 12]``: by how much each parameter of a step lowers `_distortion`."""


class Aligner:
    """Fits one template. The coarse stage reaches far, and the fine one is accurate."""

    def __init__(self, template: Template | None) -> None:
        uptake, brain = uptake_of(template), solid_brain()
        x, y, z = TEMPLATE_GRID.axes_mm()
        cerebellum = (x / 60) ** 2 + ((y + 62) / 36) ** 2 + ((z + 45) / 34) ** 2 < 1
        self._coarse = _Stage(
            smooth(uptake, COARSE_PASSES),
            lattice(3) & (smooth(brain, 12) > 0.02),
            gain_terms=(2, 2, 2),
            other_terms=[smooth(tissue().white, 2 + COARSE_PASSES), smooth(brain, 24)],
            stiffness=5e4,
        )
        self._fine = _Stage(
            uptake,
            lattice(2) & (smooth(brain, 5) > 0.05),
            gain_terms=(3, 4, 3),
            other_terms=[
                smooth(tissue().white, 2),
                smooth(uptake, 2),
                smooth(brain, 24),
                uptake * smooth(cerebellum.astype(np.float32), 2),
            ],
            stiffness=2e4,
        )

    def approach(self, head: Head, start: np.ndarray) -> Fit:
        """Fit the brain's outline, from a start that may be centimetres and 30 degrees off."""
        stage, mni_to_scan = self._coarse, start
        for _ in range(_MOST_STEPS):
            at, weights = stage.locate(head, mni_to_scan)
            values = _sample(head.coarse_uptake, at)
            before = mni_to_scan
            mni_to_scan, residuals = stage.solve(values, weights, before)
            if _has_settled(before, mni_to_scan, tolerance_mm=0.5):
                break
        return _fit(stage, mni_to_scan, values, residuals, weights)

    def refine(self, head: Head, start: np.ndarray) -> Fit:
        """Fit the anatomy, from a start that is some millimetres off."""
        stage, mni_to_scan = self._fine, start
        residuals = np.zeros_like(stage.uptake)
        for _ in range(_MOST_STEPS):
            at, in_view = stage.locate(head, mni_to_scan)
            values = _sample(head.uptake, at)
            uncut = in_view * self._away_from_dark(values, in_view)
            unmasked = np.interp(_sample(head.has_data, at), (0.7, 0.85), (0, 1)).astype(np.float32)
            weights = uncut * unmasked / (1 + (residuals / _OUTLIER) ** 2)
            before = mni_to_scan
            mni_to_scan, residuals = stage.solve(values, weights, before)
            if _has_settled(before, mni_to_scan, tolerance_mm=0.05):
                break
        # A skull-strip's zeros count here, since the outline is most of what a fit explains.
        _, residuals = stage.solve(values, uncut, before)
        return _fit(stage, mni_to_scan, values, residuals, uncut)

    def _away_from_dark(self, values: np.ndarray, in_view: np.ndarray) -> np.ndarray:
        """Return weights that fall to 0 near dark brain, since a cut's edge is no brain's edge."""
        stage = self._fine
        expected = stage.level(values, in_view) * stage.uptake
        darkness = (1 - values / (_DARK * expected + 1e-6)).clip(0, 1) * in_view * stage.in_brain
        if not darkness.any():
            return np.ones_like(values)
        dark = np.zeros(TEMPLATE_GRID.shape, np.float32)
        dark[stage.chosen] = darkness
        return (1 - smooth(dark, passes=6)[stage.chosen] / 0.003).clip(0, 1)


def _sample(voxels: np.ndarray, at: np.ndarray) -> np.ndarray:
    return ndimage.map_coordinates(voxels, at, order=1, mode="nearest")


def _has_settled(before: np.ndarray, after: np.ndarray, tolerance_mm: float) -> bool:
    """Return whether a step was small, or led to a map from which no more can be hoped."""
    step_mm = displacement_mm(np.linalg.solve(before, after))
    return step_mm < tolerance_mm or not Fit(after, 0).is_head_sized


def _fit(
    stage: _Stage,
    mni_to_scan: np.ndarray,
    values: np.ndarray,
    residuals: np.ndarray,
    weights: np.ndarray,
) -> Fit:
    """Say how well, and over how much of the brain, a map fits."""
    values = values / stage.level(values, weights)
    mean = weights @ values / max(weights.sum(), 1)
    variance = weights @ (values - mean) ** 2
    explained = 1 - weights @ residuals**2 / variance if variance > 0 else 0
    return Fit(mni_to_scan, max(float(explained), 0), float(weights[stage.in_brain].mean()))


aligner_for = lru_cache(maxsize=4)(Aligner)
