"""What a header says about the voxels: how many, which frames, and where they lie."""

import json
import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from nibabel.nifti1 import Nifti1Header
from nibabel.orientations import aff2axcodes, axcodes2ornt
from nibabel.spatialimages import HeaderDataError, SpatialImage

from data_tools.base.findings import refusal
from data_tools.scan.reading.files import scan_name
from data_tools.scan.reading.options import ReadingOptions

MAX_VOXELS = 512 * 512 * 2048
"""In one frame. A total-body PET has about a quarter of this."""
MAX_VOXELS_IN_ALL_FRAMES = 8 * MAX_VOXELS

_MM_PER_UNIT_CODE = {1: 1000.0, 3: 0.001}
_STATE_ORIENTATION = (
    "Find out which way the voxel axes point (LAS: to the patient's left, front and top), and "
    "state it: `--set data.reading.orientation=LAS`, or `--orientation LAS` for `dpnn predict`."
)


@dataclass(frozen=True)
class Layout:
    """All that decides how a file's numbers become one volume."""

    shape: tuple[int, ...]
    voxel_to_world: np.ndarray
    frame_weights: dict[int, float]
    """The frames to average, counting from 0, with weights that add up to 1."""


def layout_of(image: SpatialImage, reading: ReadingOptions, where: object) -> Layout:
    """Refuses, before any voxel is read, what is no 3D scan, too large, or of unknown sides."""
    shape = tuple(map(int, image.shape))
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
    if image.get_data_dtype().kind not in "biuf":
        raise refusal(
            where,
            "Its voxels are colours or complex numbers, and one real number each is expected.",
            "Export the reconstructed image, not a screen capture or a fused view.",
        )
    weights = _frame_weights(image, math.prod(shape[3:]), reading.frames, where)
    return Layout(shape[:3], _voxel_to_world(image, reading.orientation, where), weights)


def _frame_weights(
    image: SpatialImage, count: int, frames: str | None, where: object
) -> dict[int, float]:
    if count == 1:
        return {0: 1.0}
    ends = [int(end) for end in frames.split("-")] if frames else []
    if not ends or ends[-1] > count:
        raise refusal(
            where,
            f"It is a dynamic (4D) scan with {count} frames, and "
            + (f"frames {frames} were asked for." if frames else "no frame range was stated."),
            f"State which to average: `--set data.reading.frames=1-{count}`, or "
            f"`--frames 1-{count}` for `dpnn predict`.",
        )
    chosen = range(ends[0] - 1, ends[-1])
    seconds = _frame_durations(image, count, where)[chosen]
    return dict(zip(chosen, (seconds / seconds.sum()).tolist(), strict=True))


def _frame_durations(image: SpatialImage, count: int, where: object) -> np.ndarray:
    """From the JSON file that BIDS and dcm2niix put beside an image; without one, all equal."""
    path = Path(image.get_filename() or "unsaved")
    sidecar = path.with_name(f"{scan_name(path)}.json")
    if not image.get_filename() or not sidecar.is_file():
        return np.ones(count)
    try:
        stated = json.loads(sidecar.read_bytes()).get("FrameDuration", 1)
        seconds = np.broadcast_to(np.array(stated, float), count)
    except (ValueError, TypeError, AttributeError):
        seconds = np.zeros(count)
    if not (seconds > 0).all():
        raise refusal(
            where,
            f"{sidecar.name} does not give a positive FrameDuration for each of {count} frames.",
            "Correct that file, or move it away to weigh the frames equally.",
        )
    return seconds


def _voxel_to_world(image: SpatialImage, stated: str | None, where: object) -> np.ndarray:
    """nibabel assumes LAS where a header is silent, and never compares the qform with the sform."""
    header = image.header
    forms = _coded_forms(header) if isinstance(header, Nifti1Header) else {}
    if forms and _is_usable(image.affine):
        forms[next(iter(forms))] = image.affine
    if not all(map(_is_usable, list(forms.values())[:1] or [image.affine])):
        raise refusal(
            where,
            "Its header's voxel sizes or orientation matrix are zero or not numbers.",
            "Export or convert it again.",
        )
    forms = {name: form for name, form in forms.items() if _is_usable(form)}
    if not forms:
        if not stated:
            raise refusal(
                where,
                "Its header has no orientation (Analyze, or NIfTI with qform and sform codes 0), "
                "so left and right are unknown.",
                _STATE_ORIENTATION,
            )
        affine = _to_world(stated) @ _to_world(_codes(image.affine)).T @ image.affine
    elif len({np.linalg.det(form) > 0 for form in forms.values()}) > 1:
        by_codes = {_codes(form): form for form in forms.values()}
        if stated not in by_codes:
            raise refusal(
                where,
                f"Its qform ({_codes(forms['qform'])}) and sform ({_codes(forms['sform'])}) differ "
                "in handedness, so left and right are unknown"
                + (f", and neither is the stated {stated}." if stated else "."),
                _STATE_ORIENTATION,
            )
        affine = by_codes[stated]
    else:
        affine = next(iter(forms.values()))
    unit_code = int(header["xyzt_units"]) % 8 if isinstance(header, Nifti1Header) else 0
    return np.diag([_MM_PER_UNIT_CODE.get(unit_code, 1.0)] * 3 + [1.0]) @ affine


def _coded_forms(header: Nifti1Header) -> dict[str, np.ndarray]:
    """The transforms that the header vouches for, the preferred one first."""
    forms = {"sform": header.get_sform()} if header["sform_code"] else {}
    if header["qform_code"]:
        try:
            forms["qform"] = header.get_qform()
        except (ValueError, HeaderDataError):
            forms["qform"] = np.zeros((4, 4))
    return forms


def _is_usable(affine: np.ndarray | None) -> bool:
    return affine is not None and np.isfinite(affine).all() and np.linalg.cond(affine[:3, :3]) < 1e4


def _codes(affine: np.ndarray) -> str:
    return "".join(aff2axcodes(affine))


def _to_world(codes: str) -> np.ndarray:
    """The signed permutation that takes axes with these directions to RAS."""
    matrix = np.diag([0.0, 0.0, 0.0, 1.0])
    for axis, (world_axis, sign) in enumerate(axcodes2ornt(codes)):
        matrix[int(world_axis), axis] = sign
    return matrix
