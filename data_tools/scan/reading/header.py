"""What a NIfTI or Analyze header says of the voxels: how many, which frames, and where they lie."""

import math
from pathlib import Path

import numpy as np
from nibabel.nifti1 import Nifti1Header
from nibabel.orientations import aff2axcodes, axcodes2ornt
from nibabel.spatialimages import HeaderDataError, SpatialImage

from data_tools.base.findings import RefusalError, refusal
from data_tools.scan.reading.files import side_files
from data_tools.scan.reading.layout import Layout, check_shape, frame_weights, is_usable
from data_tools.scan.reading.options import MissingStatement, ReadingOptions

_MM_PER_UNIT_CODE = {1: 1000.0, 3: 0.001}


def layout_of(image: SpatialImage, reading: ReadingOptions, where: object) -> Layout:
    """Work out an image's layout, and refuse an unusable one before any voxel is read."""
    shape = tuple(map(int, image.shape))
    check_shape(shape, where)
    if image.get_data_dtype().kind not in "biuf":
        raise refusal(
            where,
            "Its voxels are colours or complex numbers, and one real number each is expected.",
            "Export the reconstructed image, not a screen capture or a fused view.",
        )
    durations = np.ones(math.prod(shape[3:]))
    if len(durations) > 1 and (filename := image.get_filename()):
        durations = side_files(Path(filename)).frame_durations(len(durations))
    weights = frame_weights(durations, reading.frames, where)
    return Layout(shape[:3], _voxel_to_world(image, reading.orientation, where), weights)


def _voxel_to_world(image: SpatialImage, stated: str | None, where: object) -> np.ndarray:
    """Find the matrix in millimetres, without nibabel's guess of LAS where a header is silent."""
    forms = _stated_forms(image)
    preferred = next(iter(forms.values()), image.affine)
    if not is_usable(preferred):
        raise refusal(
            where,
            "Its header's voxel sizes or orientation matrix are zero or not numbers.",
            "Export or convert it again.",
        )
    forms = {name: form for name, form in forms.items() if is_usable(form)}
    handedness = {np.linalg.det(form) > 0 for form in forms.values()}
    if not forms:
        affine = _turned_as_stated(preferred, stated, where)
    elif len(handedness) > 1:
        affine = _form_as_stated(forms, stated, where)
    else:
        affine = preferred
    unit_code = 0
    if isinstance(image.header, Nifti1Header):
        unit_code = int(image.header["xyzt_units"]) % 8
    mm = _MM_PER_UNIT_CODE.get(unit_code, 1.0)
    return np.diag([mm, mm, mm, 1.0]) @ affine


def _stated_forms(image: SpatialImage) -> dict[str, np.ndarray]:
    """Return the transforms that the header or an SPM .mat file vouches for, the best first."""
    header, forms = image.header, {}
    if isinstance(header, Nifti1Header) and header["sform_code"]:
        forms["sform"] = header.get_sform()
    if isinstance(header, Nifti1Header) and header["qform_code"]:
        try:
            forms["qform"] = header.get_qform()
        except (ValueError, HeaderDataError):
            forms["qform"] = np.zeros((4, 4))
    if forms:
        # An image in memory keeps its matrix more precisely than its header does.
        if is_usable(image.affine):
            best = "sform" if "sform" in forms else "qform"
            forms[best] = image.affine
    elif filename := image.get_filename():
        matrix = side_files(Path(filename)).spm_matrix()
        if matrix is not None:
            forms["mat"] = matrix
    return forms


def _turned_as_stated(guessed: np.ndarray, stated: str | None, where: object) -> np.ndarray:
    if not stated:
        raise _ask_for_orientation(
            where,
            "Its header has no orientation (Analyze, or NIfTI with qform and sform codes 0), "
            "so left and right are unknown.",
        )
    return _to_world(stated) @ _to_world(_codes(guessed)).T @ guessed


def _form_as_stated(forms: dict[str, np.ndarray], stated: str | None, where: object) -> np.ndarray:
    for form in forms.values():
        if _codes(form) == stated:
            return form
    ending = f", and neither is the stated {stated}." if stated else "."
    raise _ask_for_orientation(
        where,
        f"Its qform ({_codes(forms['qform'])}) and sform ({_codes(forms['sform'])}) differ in "
        f"handedness, so left and right are unknown{ending}",
    )


def _ask_for_orientation(where: object, problem: str) -> RefusalError:
    remedy = (
        "Find out which way the voxel axes point (LAS: to the patient's left, front and top; RAS "
        "is its mirror image), and state it, as in `--set data.reading.orientation=LAS`, or "
        "`--orientation LAS` for `dpnn predict`."
    )
    return RefusalError(MissingStatement(str(where), problem, remedy, option="orientation"))


def _codes(affine: np.ndarray) -> str:
    return "".join(aff2axcodes(affine))


def _to_world(codes: str) -> np.ndarray:
    """Return the signed permutation that takes axes with these directions to RAS."""
    matrix = np.diag([0.0, 0.0, 0.0, 1.0])
    for axis, (world_axis, sign) in enumerate(axcodes2ornt(codes)):
        matrix[int(world_axis), axis] = sign
    return matrix
