"""Where each slice of a file lies, when it was taken, and how its numbers are scaled."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from pydicom import Dataset
from pydicom.tag import BaseTag, Tag

from data_tools.base.findings import refusal
from data_tools.scan.reading.dicom.parsing import Header, damage_refused, raw_text, read_header
from data_tools.scan.reading.dicom.pixels import StoredPixels
from data_tools.scan.reading.layout import check_shape

_FUNCTIONAL_GROUPS = (
    *("PlanePositionSequence", "PlaneOrientationSequence", "PixelMeasuresSequence"),
    *("PixelValueTransformationSequence", "FrameContentSequence"),
    "UnassignedSharedConvertedAttributesSequence",
    "UnassignedPerFrameConvertedAttributesSequence",
)
_tag = cache(Tag)


@dataclass(frozen=True)
class Slice:
    """One 2D image. A number that the header does not state is 0."""

    pixels: StoredPixels
    index: int
    """Among the images of its file."""
    position: np.ndarray
    """Of the first pixel, in DICOM's millimetres: to the left, the back and the top."""
    in_plane: np.ndarray
    """``[2, 3]``: the steps from one column to the next, and from one row to the next."""
    spacing_mm: float
    slope: float | None
    intercept: float
    corrections: str
    time_index: float
    time_ms: float
    duration_ms: float
    order: tuple[float | str, ...]
    """Sorts the images of one position by time; it is equal only for copies."""
    number: float
    """InstanceNumber, or InStackPositionNumber in a multi-frame file."""
    image_index: float
    stated_slices: float
    stated_frames: float


class _Elements:
    """The elements that apply to one image, the most specific datasets first."""

    def __init__(self, datasets: list[Dataset]) -> None:
        self._datasets = datasets

    def text(self, keyword: str) -> str:
        tag = _tag(keyword)
        holder = self._holder(tag)
        return "" if holder is None else raw_text(holder, tag)

    def decimals(self, keyword: str) -> np.ndarray:
        """Return numbers that are stored as text, in which some exporters put decimal commas."""
        text = self.text(keyword).replace(",", ".")
        return np.array(text.split("\\") if text else [], float)

    def decimal(self, *keywords: str) -> float:
        """Return the first of these that is stated and is a number, or 0."""
        for keyword in keywords:
            try:
                return float(self.text(keyword).replace(",", "."))
            except ValueError:
                continue
        return 0.0

    def binary(self, keyword: str) -> float:
        tag = _tag(keyword)
        holder = self._holder(tag)
        return 0.0 if holder is None else float(holder[tag].value or 0)

    def _holder(self, tag: BaseTag) -> Dataset | None:
        return next((dataset for dataset in self._datasets if tag in dataset), None)


def slices_of(scan: Path, file: Path) -> list[Slice]:
    """Read a file's header, and describe each image in it."""
    with damage_refused(scan, file):
        header = read_header(file)
        pixels = StoredPixels.of(header)
        check_shape((pixels.columns, pixels.rows, max(pixels.count, 2)), scan)
        return [
            _slice(scan, pixels, index, elements, shift)
            for index, (elements, shift) in enumerate(_images(header, pixels.count))
        ]


def _images(header: Header, count: int) -> list[tuple[_Elements, int]]:
    """Return each image's elements, and how many slices it lies beyond their position."""
    top = header.elements
    if per_frame := top.get("PerFrameFunctionalGroupsSequence"):
        if len(per_frame) != count:
            raise ValueError("NumberOfFrames contradicts the functional groups")
        shared = _groups_in((top.get("SharedFunctionalGroupsSequence") or [Dataset()])[0])
        return [(_Elements([*_groups_in(frame), *shared, top]), 0) for frame in per_frame]
    # SPECT gives the first slice's position and a signed spacing.
    detector = list(top.get("DetectorInformationSequence") or ())[:1]
    return [(_Elements([top, *detector]), index) for index in range(count)]


def _groups_in(frame: Dataset) -> list[Dataset]:
    groups = [item for keyword in _FUNCTIONAL_GROUPS for item in frame.get(keyword) or ()]
    return groups + list(frame.get("RealWorldValueMappingSequence") or ())[:1]


def _slice(scan: Path, pixels: StoredPixels, index: int, elements: _Elements, shift: int) -> Slice:
    position = elements.decimals("ImagePositionPatient")
    directions = elements.decimals("ImageOrientationPatient")
    pixel_mm = elements.decimals("PixelSpacing")
    spacing_mm = elements.decimal("SpacingBetweenSlices")
    if (len(position), len(directions), len(pixel_mm)) != (3, 6, 2) or (shift and not spacing_mm):
        raise refusal(
            scan,
            f"{pixels.path.name} has no orientation, position or pixel size, so left and right "
            "are unknown.",
            "Export the series again, keeping its geometry.",
        )
    if "MOSAIC" in elements.text("ImageType"):
        raise refusal(scan, "Its slices are tiled in a mosaic.", "Convert it to NIfTI.")
    directions = directions.reshape(2, 3)
    if shift:
        position = position + shift * spacing_mm * np.cross(*directions)
    slope, intercept = _scaling(elements)
    time_index = elements.binary("TemporalPositionIndex")
    time_index = time_index or elements.decimal("TemporalPositionIdentifier")
    time_ms = elements.decimal("FrameReferenceTime")
    instance = elements.decimal("InstanceNumber")
    image_index = elements.binary("ImageIndex")
    started = elements.text("FrameAcquisitionDateTime")
    started = started or elements.text("AcquisitionDate") + elements.text("AcquisitionTime")
    trigger_ms = elements.decimal("TriggerTime")
    return Slice(
        pixels=pixels,
        index=index,
        position=position,
        in_plane=directions * pixel_mm[::-1, None],
        spacing_mm=abs(spacing_mm) or elements.decimal("SliceThickness"),
        slope=slope,
        intercept=intercept,
        corrections=elements.text("CorrectedImage"),
        time_index=time_index,
        time_ms=time_ms,
        duration_ms=elements.binary("FrameAcquisitionDuration")
        or elements.decimal("ActualFrameDuration"),
        order=(time_index, time_ms, trigger_ms, started, image_index, instance, index),
        number=elements.binary("InStackPositionNumber") if pixels.count > 1 else instance,
        image_index=image_index if pixels.count == 1 else 0,
        stated_slices=_stated_slices(elements),
        stated_frames=_stated_frames(elements),
    )


def _scaling(elements: _Elements) -> tuple[float | None, float]:
    stated = elements.decimals("RescaleSlope")
    if len(stated):
        slope, intercept = stated[0], elements.decimals("RescaleIntercept").sum()
    elif slope := elements.binary("RealWorldValueSlope"):
        intercept = elements.binary("RealWorldValueIntercept")
    else:
        return None, 0.0
    if not np.isfinite([slope, intercept]).all():
        raise ValueError("the scale factors are not numbers")
    return float(slope), float(intercept)


def _stated_slices(elements: _Elements) -> float:
    # A CT or MR acquisition is often reconstructed into series of other lengths.
    if elements.text("Modality") != "PT":
        return elements.binary("NumberOfSlices")
    return elements.binary("NumberOfSlices") or elements.decimal("ImagesInAcquisition")


def _stated_frames(elements: _Elements) -> float:
    if elements.text("SeriesType").startswith(("STATIC", "WHOLE BODY")):
        return 1
    gates = elements.binary("NumberOfTimeSlots") * (elements.binary("NumberOfRRIntervals") or 1)
    frames = elements.binary("NumberOfTimeSlices") or elements.decimal("NumberOfTemporalPositions")
    return max(frames, gates)
