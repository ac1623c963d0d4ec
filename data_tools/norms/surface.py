"""Surface views in the manner of 3D-SSP (Minoshima et al., J Nucl Med 1995).

Each point on the brain's surface takes the peak uptake along a line into the brain. Comparing these
peaks with the controls' forgives cortex that lies a few millimetres deeper than theirs.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np

from data_tools.scan.filters import blur
from data_tools.scan.grid import Grid
from data_tools.scan.space.template import brain_mask

_DEPTHS_MM = np.arange(0.0, 15.0, 2.0)
_SHAPE_SIGMA_MM = 6.0
_MIDLINE_MM = 3.0
"""Nearer to the midline, blur from the other hemisphere would hide a loss in this one."""

# The hemisphere that is kept (0 for both), the axis and direction of the gaze, and the side
# that then lies at the left and at the right edge of the picture.
_VIEWS = {
    "left lateral": (-1, 0, +1, ("A", "P")),
    "right lateral": (+1, 0, -1, ("P", "A")),
    "left medial": (-1, 0, -1, ("P", "A")),
    "right medial": (+1, 0, +1, ("A", "P")),
    "from above": (0, 2, -1, ("L", "R")),
}


@dataclass(frozen=True)
class SurfaceView:
    """The surface as seen from one side. Pictures are ``[row, column]``, a voxel to a pixel."""

    name: str
    sides: tuple[str, str]
    outline: np.ndarray
    """A boolean picture of where there is brain. Its pixels, in order, are the view's points."""
    facing: np.ndarray
    """``[points]``: the cosine of the angle between the surface's normal and the gaze."""
    voxels: np.ndarray
    """``[depths, points]``: indices into a volume in C order."""


def surface_peaks(volume: np.ndarray, grid: Grid) -> np.ndarray:
    """Return the peak of ``[x, y, z]`` under each point of each of the `surface_views` in turn."""
    return np.concatenate([volume.take(view.voxels).max(axis=0) for view in surface_views(grid)])


@cache
def surface_views(grid: Grid) -> tuple[SurfaceView, ...]:
    """Return each hemisphere's lateral and medial view, and the view from above."""
    return tuple(_view(name, grid) for name in _VIEWS)


def _view(name: str, grid: Grid) -> SurfaceView:
    hemisphere, axis, gaze, sides = _VIEWS[name]
    solid = brain_mask(grid)
    if hemisphere:
        solid = solid & (hemisphere * grid.axes_mm()[0] > _MIDLINE_MM)

    # The first voxel that each line of sight meets, laid out as the viewer sees them.
    depth = solid.argmax(axis)
    if gaze < 0:
        depth = grid.shape[axis] - 1 - np.flip(solid, axis).argmax(axis)
    hits = np.insert(np.indices(depth.shape), axis, depth, axis=0)
    hits = hits.transpose(0, 2, 1)[:, ::-1]
    if sides == ("A", "P"):
        hits = hits[:, :, ::-1]
    outline = solid[tuple(hits)]
    points = hits[:, outline]

    shape = blur(solid.astype(np.float32), _SHAPE_SIGMA_MM / grid.voxel_mm)
    inward = np.array([slope[tuple(points)] for slope in np.gradient(shape)])
    inward /= np.maximum(np.linalg.norm(inward, axis=0), 1e-9)
    along = points[:, None] + inward[:, None] * (_DEPTHS_MM[:, None] / grid.voxel_mm)
    voxels = np.ravel_multi_index(tuple(np.rint(along).astype(int)), grid.shape, mode="clip")
    # A line that leaves the hemisphere stays at its start, so no view shows the other side.
    voxels = np.where(solid.take(voxels), voxels, voxels[0])
    return SurfaceView(name, sides, outline, (gaze * inward[axis]).clip(0, 1), voxels)
