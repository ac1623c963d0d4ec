"""How a scan's stored numbers become one volume, whatever its format."""

import math
from dataclasses import dataclass

import numpy as np

from data_tools.base.findings import RefusalError, refusal
from data_tools.scan.reading.options import MissingStatement

MAX_VOXELS = 512 * 512 * 2048
"""In one frame. A total-body PET has about a quarter of this."""
MAX_VOXELS_IN_ALL_FRAMES = 8 * MAX_VOXELS


@dataclass(frozen=True)
class Layout:
    """All that decides how a file's numbers become one volume."""

    shape: tuple[int, ...]
    voxel_to_world: np.ndarray
    frame_weights: dict[int, float]
    """The frames to average, counting from 0, with weights that add up to 1."""


def check_shape(shape: tuple[int, ...], where: object) -> None:
    """Refuse a shape that is too large, or is neither a 3D volume nor a series of them."""
    size = " x ".join(map(str, shape))
    if len(shape) < 3 or min(shape[:3]) < 2 or min(shape) < 1 or math.prod(shape[4:]) > 1:
        raise refusal(
            where,
            f"Its shape is {size}, which is neither a 3D volume nor a series of them.",
            "Give the whole volume; for a DICOM series, its folder.",
        )
    if math.prod(shape[:3]) > MAX_VOXELS or math.prod(shape) > MAX_VOXELS_IN_ALL_FRAMES:
        raise refusal(
            where,
            f"Its header gives {size} voxels; the limit is {MAX_VOXELS:,} in a frame and "
            f"{MAX_VOXELS_IN_ALL_FRAMES:,} in all.",
            "Crop it to the head, or export it again if the header is damaged.",
        )


def frame_weights(durations: np.ndarray, stated: str | None, where: object) -> dict[int, float]:
    """Weigh the stated frames, such as ``3-6``, by their durations. One frame needs no stating."""
    count = len(durations)
    if count == 1:
        return {0: 1.0}
    if not stated:
        raise _ask_for_frames(where, count, "no frame range was stated")
    first, _, last = stated.partition("-")
    chosen = range(int(first) - 1, int(last or first))
    if chosen.stop > count:
        raise _ask_for_frames(where, count, f"frames {stated} were asked for")
    weights = durations[chosen] / durations[chosen].sum()
    return dict(zip(chosen, weights.tolist(), strict=True))


def _ask_for_frames(where: object, count: int, cause: str) -> RefusalError:
    problem = f"It is a dynamic (4D) scan with {count} frames, and {cause}."
    remedy = (
        f"State which to average: `--set data.reading.frames=1-{count}`, or "
        f"`--frames 1-{count}` for `dpnn predict`."
    )
    return RefusalError(
        MissingStatement(str(where), problem, remedy, option="frames", frame_count=count)
    )


def is_usable(affine: np.ndarray | None) -> bool:
    """Return whether a voxel-to-world matrix is finite and can be inverted."""
    if affine is None or not np.isfinite(affine).all():
        return False
    return bool(np.linalg.cond(affine[:3, :3]) < 1e4)
