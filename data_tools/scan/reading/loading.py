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

from data_tools.base.findings import refusal
from data_tools.scan.reading.dicom import converted
from data_tools.scan.reading.files import image_files, is_dicom, is_image
from data_tools.scan.reading.header import Layout, layout_of
from data_tools.scan.reading.identity import Identity
from data_tools.scan.reading.options import ReadingOptions
from data_tools.scan.volume import Volume

Scan = Path | SpatialImage

# nibabel prints each header field that it repairs; what matters among those is refused by name.
nibabel.imageglobals.logger.setLevel(logging.CRITICAL)


def name_of(scan: Scan) -> str:
    return scan.get_filename() or "the image" if isinstance(scan, SpatialImage) else str(scan)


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


@contextmanager
def _opened(scan: Scan) -> Iterator[SpatialImage]:
    with unreadable_refused(name_of(scan)):
        if isinstance(scan, SpatialImage):
            yield scan
        elif not (path := Path(scan)).exists():
            raise refusal(path, "There is no such file or folder.", "Correct the path.")
        elif path.is_dir() or (not is_image(path) and is_dicom(path)):
            with converted(path) as nifti:
                yield _load(nifti)
        else:
            yield _load(path)


def _load(path: Path) -> SpatialImage:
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
    image = nibabel.load(path)
    if not isinstance(image, SpatialImage):
        raise ImageFileError("it holds surface data")
    return image


def read_layout(scan: Scan, reading: ReadingOptions) -> Layout:
    with _opened(scan) as image:
        return layout_of(image, reading, name_of(scan))


def read_scan(scan: Scan, reading: ReadingOptions, *, fdg: bool) -> tuple[Volume, Identity | None]:
    """The scan's voxels, and whose they are if its header says. Raises `RefusalError`."""
    return read_volume(scan, reading), None


def read_volume(scan: Scan, reading: ReadingOptions) -> Volume:
    with _opened(scan) as image:
        layout = layout_of(image, reading, name_of(scan))
        frames = _frames(image, layout)
        if len(layout.frame_weights) == 1:
            (stored,) = frames
        else:
            stored = np.zeros(layout.shape, np.float32, order="F")
            for frame, weight in zip(frames, layout.frame_weights.values(), strict=True):
                stored += np.float32(weight) * frame
        if not np.isfinite(stored.flat[0]) and not np.isfinite(stored).any():
            raise refusal(
                name_of(scan),
                "It is empty: every voxel is NaN or infinite.",
                "Check the step that made this file.",
            )
        return Volume.from_stored(stored, layout.voxel_to_world)


def _frames(image: SpatialImage, layout: Layout) -> Iterator[np.ndarray]:
    """The chosen frames with their scale factors applied, one in memory at a time.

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
