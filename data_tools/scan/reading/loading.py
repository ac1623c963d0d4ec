"""Reading NIfTI, Analyze and DICOM into a `Volume`."""

import logging
import math
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import nibabel
import numpy as np
from isal import igzip
from isal.igzip_lib import IsalError
from nibabel.arrayproxy import ArrayProxy
from nibabel.filebasedimages import ImageFileError
from nibabel.spatialimages import HeaderDataError, SpatialImage
from nibabel.volumeutils import apply_read_scaling

from data_tools.base.findings import RefusalError, refusal
from data_tools.scan.reading.dicom.stack import Stack
from data_tools.scan.reading.files import (
    image_files,
    is_dicom_file,
    is_image,
    series_of,
    side_files,
)
from data_tools.scan.reading.header import layout_of
from data_tools.scan.reading.identity import Identity
from data_tools.scan.reading.layout import Layout
from data_tools.scan.reading.options import ReadingOptions
from data_tools.scan.reading.unopened import is_archive
from data_tools.scan.volume import Volume

Scan = Path | SpatialImage

# nibabel prints each header field that it repairs; what matters among those is refused by name.
nibabel.imageglobals.logger.setLevel(logging.CRITICAL)


def name_of(scan: Scan) -> str:
    """Return what messages call a scan."""
    if isinstance(scan, SpatialImage):
        return scan.get_filename() or "the image"
    return str(scan)


@contextmanager
def unreadable_refused(where: str) -> Iterator[None]:
    """Turn the many ways in which a bad file makes a library fail into one refusal."""
    try:
        yield
    except PermissionError as error:
        raise refusal(where, "You may not read it.", "Change its permissions.") from error
    except EOFError as error:
        raise refusal(
            where,
            "It is truncated: the file ends before its last voxel.",
            "Copy or export it again.",
        ) from error
    except (  # type: ignore[misc]  # isal's stubs do not say that its error is one
        OSError,
        ValueError,
        OverflowError,
        ImageFileError,
        HeaderDataError,
        zlib.error,
        IsalError,
    ) as error:
        raise refusal(
            where,
            f"It is damaged, or is not the format that its name says ({error}).",
            "Copy or export it again.",
        ) from error


def read_layout(scan: Scan, reading: ReadingOptions) -> Layout:
    """Read a scan's shape, position and frame weights from its headers. Raises `RefusalError`."""
    with unreadable_refused(name_of(scan)):
        if path := _dicom_path(scan):
            return Stack.of(path, series_of(path), reading.frames).layout
        return layout_of(_load(scan), reading, name_of(scan))


def read_scan(scan: Scan, reading: ReadingOptions, *, fdg: bool) -> tuple[Volume, Identity | None]:
    """Read a scan's voxels, and whose they are.

    Parameters
    ----------
    scan
        A NIfTI, Analyze or DICOM file, a folder of DICOM files, or a nibabel image.
    reading
        The orientation and frames, for files that leave them open.
    fdg
        Whether to refuse a scan whose header, sidecar or BIDS name says that it is not
        attenuation-corrected FDG-PET.

    Returns
    -------
    volume : Volume
    identity : Identity or None
        None unless the scan is DICOM.

    Raises
    ------
    RefusalError
        Its finding is a `MissingStatement` if a reading option is all that is lacking.
    """
    where = name_of(scan)
    with unreadable_refused(where):
        if path := _dicom_path(scan):
            series = series_of(path)
            if fdg and (finding := series.acquisition.unlike_fdg(where, "its DICOM header")):
                raise RefusalError(finding)
            stack = Stack.of(path, series, reading.frames)
            return _volume(stack.voxels(), stack.layout, where), series.identity
        image = _load(scan)
        if fdg and image.get_filename() and (finding := side_files(Path(where)).unlike_fdg()):
            raise RefusalError(finding)
        layout = layout_of(image, reading, where)
        return _volume(_mean_of_frames(image, layout), layout, where), None


def read_volume(scan: Scan, reading: ReadingOptions) -> Volume:
    """Read the voxels of a scan of any modality. Raises `RefusalError`."""
    volume, _ = read_scan(scan, reading, fdg=False)
    return volume


def _dicom_path(scan: Scan) -> Path | None:
    if isinstance(scan, SpatialImage):
        return None
    path = Path(scan)
    if not path.exists():
        raise refusal(path, "There is no such file or folder.", "Correct the path.")
    if path.name.upper() == "DICOMDIR":
        raise refusal(path, "It is only a disc's index.", "Give the folder that holds it.")
    return path if path.is_dir() or is_dicom_file(path) else None


def _load(scan: Scan) -> SpatialImage:
    if isinstance(scan, SpatialImage):
        return scan
    path = Path(scan)
    if is_archive(path):
        raise refusal(
            path, "It is an archive, which may hold scans.", "Unpack it, or move it away."
        )
    if not is_image(path):
        raise refusal(
            path,
            "It is not NIfTI (.nii, .nii.gz), a .hdr/.img pair or DICOM.",
            "Convert it to NIfTI.",
        )
    for file in image_files(path):
        if not file.is_file():
            raise refusal(path, f"{file.name} is missing.", "Keep the .hdr and .img together.")
        if not file.stat().st_size:
            raise refusal(path, f"{file.name} is empty (0 bytes).", "Copy or export it again.")
        file.open("rb").close()  # nibabel reports a lack of permission as an unknown format
    if len(image_files(path)) > 1:
        side_files(path).spm_matrix()  # nibabel fails on a damaged .mat without naming it
    image = nibabel.load(path)
    if not isinstance(image, SpatialImage):
        raise ImageFileError("it holds surface data")
    return image


def _volume(stored: np.ndarray, layout: Layout, where: str) -> Volume:
    if not np.isfinite(stored.flat[0]) and not np.isfinite(stored).any():
        raise refusal(
            where,
            "It is empty: every voxel is NaN or infinite.",
            "Check the step that made this file.",
        )
    return Volume.from_stored(stored, layout.voxel_to_world)


def _mean_of_frames(image: SpatialImage, layout: Layout) -> np.ndarray:
    frames = _frames(image, layout)
    if len(layout.frame_weights) == 1:
        (only,) = frames
        return only
    mean = np.zeros(layout.shape, np.float32, order="F")
    for frame, weight in zip(frames, layout.frame_weights.values(), strict=True):
        mean += np.float32(weight) * frame
    return mean


def _frames(image: SpatialImage, layout: Layout) -> Iterator[np.ndarray]:
    """Yield the chosen frames with their scale factors applied, one in memory at a time.

    isal inflates about twice as fast as the zlib that nibabel would use.
    """
    proxy = image.dataobj
    if not isinstance(proxy, ArrayProxy) or not isinstance(proxy.file_like, str):
        series = np.asanyarray(proxy).reshape(*layout.shape, -1)
        yield from (series[..., frame] for frame in layout.frame_weights)
        return
    path = Path(proxy.file_like)
    frame_bytes = math.prod(layout.shape) * proxy.dtype.itemsize
    with igzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
        for frame in layout.frame_weights:
            file.seek(proxy.offset + frame * frame_bytes)
            buffer = np.empty(frame_bytes, np.uint8)
            if file.readinto(buffer.data) < frame_bytes:
                raise EOFError
            stored = buffer.view(proxy.dtype).reshape(layout.shape, order="F")
            # In double precision like nibabel, so that a copy saved as floats has the same values.
            yield apply_read_scaling(stored, np.float64(proxy.slope), np.float64(proxy.inter))
        # gzip's checksum is only tested at the end of the last frame.
        file.seek(proxy.offset + math.prod(map(int, proxy.shape)) * proxy.dtype.itemsize)
        file.read(1)
