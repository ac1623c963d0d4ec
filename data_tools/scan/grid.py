"""The voxel grid on which a model sees every scan."""

import math
from typing import Self

import numpy as np
from pydantic import PositiveFloat, PositiveInt

from data_tools.base.schema import Section


class Grid(Section):
    """Cubic voxels whose axes increase to the right, the front and the top (RAS)."""

    shape: tuple[PositiveInt, PositiveInt, PositiveInt]
    voxel_mm: PositiveFloat
    origin_mm: tuple[float, float, float]
    """World position of the centre of voxel (0, 0, 0)."""

    @property
    def voxel_to_world(self) -> np.ndarray:
        affine = np.diag([self.voxel_mm] * 3 + [1.0])
        affine[:3, 3] = self.origin_mm
        return affine

    def axes_mm(self) -> list[np.ndarray]:
        """Return world x, y and z of the voxel centres, shaped to broadcast against a volume."""
        steps = np.ogrid[tuple(slice(size) for size in self.shape)]
        return [start + self.voxel_mm * s for start, s in zip(self.origin_mm, steps, strict=True)]

    def with_voxel_size(self, voxel_mm: float) -> Self:
        """Return the grid that covers this box, about the same centre, with other voxels."""
        shape = [math.ceil(size * self.voxel_mm / voxel_mm - 1e-6) for size in self.shape]
        origin = [
            start + ((old - 1) * self.voxel_mm - (new - 1) * voxel_mm) / 2
            for start, old, new in zip(self.origin_mm, self.shape, shape, strict=True)
        ]
        return self.model_validate({"shape": shape, "voxel_mm": voxel_mm, "origin_mm": origin})


MNI_GRID = Grid(shape=(79, 95, 69), voxel_mm=2.0, origin_mm=(-78.0, -112.0, -50.0))
"""The paper's grid: SPM8's bounding box in MNI space."""
