"""Putting a series' slices in order, making sure that none is missing, and reading them."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Self

import numpy as np
from nibabel.affines import from_matvec

from data_tools.base.findings import RefusalError, refusal
from data_tools.scan.reading.dicom.parsing import name_within
from data_tools.scan.reading.dicom.series import Series
from data_tools.scan.reading.dicom.slices import Slice, slices_of
from data_tools.scan.reading.layout import Layout, check_shape, frame_weights, is_usable

_LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])
_SAME_PLACE_MM = 0.02
_OFF_THE_GRID = 0.15
"""How far rounding may move a slice, as a fraction of the distance between slices."""


@dataclass(frozen=True)
class Stack:
    """A whole series, of which no pixel has been read unless it had to be compared with a copy."""

    scan: Path
    slices: list[list[Slice]]
    """By position, and then by frame."""
    layout: Layout

    @classmethod
    def of(cls, scan: Path, series: Series, frames: str | None) -> Self:
        """Arrange a series' slices, or refuse it if they do not fill a regular grid."""
        found = [one for file in series.files for one in slices_of(scan, file)]
        _check_alike(scan, found)
        slices = [_without_copies(scan, at_one_place) for at_one_place in _by_position(found)]
        first = slices[0][0]
        shape = (first.pixels.columns, first.pixels.rows, len(slices))
        check_shape((*shape, len(slices[0])), scan)
        positions = np.array([frames_here[0].position for frames_here in slices])
        step = (positions[-1] - positions[0]) / (len(slices) - 1)
        voxel_to_lps = from_matvec(np.column_stack([*first.in_plane, step]), positions[0])
        if not is_usable(voxel_to_lps):
            raise _no_geometry(scan)
        gap = _missing_slices(slices, positions, step)
        # MR scanners file each phase as a series of its own, which states the number of them all.
        if series.is_pet or len(slices[0]) > 1:
            gap = gap or _missing_frames(slices)
        if gap:
            raise refusal(scan, gap, f"Copy or export the whole series ({series.name}) again.")
        durations = np.array([one.duration_ms for one in slices[len(slices) // 2]])
        if not (durations > 0).all():
            durations = np.ones(len(durations))
        weights = frame_weights(durations, frames, scan)
        return cls(scan, slices, Layout(shape, _LPS_TO_RAS @ voxel_to_lps, weights))

    def voxels(self) -> np.ndarray:
        """Return the weighted mean of the chosen frames, each slice by its own scale factors."""
        by_file = defaultdict(list)
        for z, frames_here in enumerate(self.slices):
            for frame, weight in self.layout.frame_weights.items():
                by_file[frames_here[frame].pixels].append((frames_here[frame], z, weight))
        voxels = np.zeros(self.layout.shape, np.float32, order="F")
        for pixels, wanted in by_file.items():
            images = pixels.decode(self.scan, [one.index for one, _, _ in wanted])
            for image, (one, z, weight) in zip(images, wanted, strict=True):
                voxels[:, :, z] += weight * _rescaled(image, one).T
        return voxels


def _rescaled(image: np.ndarray, one: Slice) -> np.ndarray:
    slope = 1.0 if one.slope is None else one.slope
    return image * slope + one.intercept


def _check_alike(scan: Path, found: list[Slice]) -> None:
    first = found[0]
    in_plane = np.array([one.in_plane for one in found])
    positions = np.array([one.position for one in found])
    if not np.isfinite(in_plane).all() or not np.isfinite(positions).all():
        raise _no_geometry(scan)
    if not np.cross(*first.in_plane).any():
        raise _no_geometry(scan)
    turned = np.abs(in_plane - first.in_plane).max(axis=(1, 2)) > 2e-3 * np.abs(in_plane).max()
    for one, is_turned in zip(found, turned, strict=True):
        if (one.pixels.rows, one.pixels.columns) != (first.pixels.rows, first.pixels.columns):
            difference = "size"
        elif is_turned:
            difference = "orientation or pixel size"
        elif one.corrections != first.corrections:
            difference = "their corrections"
        elif (one.slope is None) != (first.slope is None):
            difference = "having a RescaleSlope"
        else:
            continue
        raise _not_one_volume(scan, first, one, f"differ in {difference}")


def _by_position(found: list[Slice]) -> list[list[Slice]]:
    normal = np.cross(*found[0].in_plane)
    heights = np.array([one.position for one in found]) @ normal / np.linalg.norm(normal)
    order = np.argsort(heights, kind="stable")
    starts = np.flatnonzero(np.diff(heights[order]) > _SAME_PLACE_MM) + 1
    return [[found[index] for index in group] for group in np.split(order, starts)]


def _without_copies(scan: Path, at_one_place: list[Slice]) -> list[Slice]:
    """Sort the images of one position by time, and keep one of each that is there twice."""
    ordered = sorted(at_one_place, key=lambda one: one.order)
    kept = ordered[:1]
    for earlier, one in pairwise(ordered):
        if one.order != earlier.order:
            kept.append(one)
        elif not np.array_equal(_values(scan, earlier), _values(scan, one)):
            raise _not_one_volume(scan, earlier, one, "are different images of one place and time")
    return kept


def _values(scan: Path, one: Slice) -> np.ndarray:
    (image,) = one.pixels.decode(scan, [one.index])
    return _rescaled(image, one)


def _missing_slices(slices: list[list[Slice]], positions: np.ndarray, step: np.ndarray) -> str:
    """Return what shows that slices are missing, or ""."""
    count, frames, first = len(slices), max(map(len, slices)), slices[0][0]
    # Some scanners state the number of images in all the frames.
    if count < first.stated_slices and first.stated_slices != count * frames:
        return f"Slices are missing: it has {count} of the {first.stated_slices:.0f} it should."
    if any(len(frames_here) != frames for frames_here in slices):
        return f"Slices are missing from some of its {frames} frames."
    step_mm = np.linalg.norm(step)
    regular = positions[0] + np.arange(count)[:, None] * step
    if np.linalg.norm(positions - regular, axis=1).max() > _OFF_THE_GRID * step_mm:
        return "Its slices are unevenly spaced, so some are missing."
    # Where every other slice is lost, the rest are evenly spaced, but skip numbers and leave gaps.
    numbers = {one.number for frames_here in slices for one in frames_here}
    skips_numbers = max(numbers) - min(numbers) + 1 > len(numbers)
    apart_mm = abs(step @ np.cross(*first.in_plane)) / np.linalg.norm(np.cross(*first.in_plane))
    if skips_numbers and apart_mm > 1.1 * first.spacing_mm and (first.spacing_mm or frames == 1):
        return f"Slices are missing: they skip numbers, and lie {apart_mm:.3g} mm apart."
    if len(numbers) == 1 and 0 < 1.9 * first.spacing_mm < apart_mm:
        return (
            f"Slices are missing: they lie {apart_mm:.3g} mm apart, and should lie "
            f"{first.spacing_mm:.3g} mm apart."
        )
    if first.pixels.count > 1 and max(numbers) > count * frames:
        return f"Slices are missing: it has {count}, numbered up to {max(numbers):.0f}."
    return ""


def _missing_frames(slices: list[list[Slice]]) -> str:
    """Return what shows that whole frames, or the first images, are missing, or ""."""
    times, images = slices[0], [one for frames_here in slices for one in frames_here]
    stated = max(times[0].stated_frames, *(one.time_index for one in times))
    if len(times) < stated:
        return f"Frames are missing: it has {len(times)} of the {stated:.0f} it should."
    last_index = max(one.image_index for one in images)
    if last_index > len(images):
        return f"Images are missing: it has {len(images)}, numbered up to {last_index:.0f}."
    if times[0].stated_frames or len(times) == 1:
        return ""
    numbers = {one.number for one in images}
    skipped = max(numbers) - min(numbers) + 1 - len(numbers)
    if min(numbers) <= 1 and 0 < skipped < 4 * len(images) and skipped % len(slices) == 0:
        return "Frames are missing: the numbers of their images are skipped."
    for earlier, later in pairwise(times):
        room_ms = later.time_ms - earlier.time_ms
        if 0 < 0.95 * (earlier.duration_ms + later.duration_ms) < room_ms:
            return f"A frame is missing after the one at {earlier.time_ms / 1000:.0f} s."
    return ""


def _no_geometry(scan: Path) -> RefusalError:
    return refusal(
        scan,
        "It has no valid orientation or pixel size, so left and right are unknown.",
        "Export the series again, keeping its geometry.",
    )


def _not_one_volume(scan: Path, one: Slice, other: Slice, reason: str) -> RefusalError:
    names = [name_within(scan, each.pixels.path) for each in (one, other)]
    return refusal(
        scan,
        f"Its slices are not one volume: {names[0]} and {names[1]} {reason}.",
        "Export the reconstructed series again, into a folder of its own.",
    )
