"""Which of a folder's series is its scan."""

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from data_tools.base.findings import RefusalError, refusal
from data_tools.scan.reading.acquisition import says_whole_body
from data_tools.scan.reading.dicom.parsing import damage_refused, damaged_file, name_within
from data_tools.scan.reading.dicom.series import Series, sort_into_series
from data_tools.scan.reading.layout import MAX_VOXELS

MAX_DICOM_BYTES = 8 * MAX_VOXELS

_MOST_LISTED = 5


def choose_series(scan: Path, files: Iterable[Path]) -> Series:
    """Return the corrected PET among a scan's DICOM files or, without one, the only volume.

    The choice goes by what the headers say and never by which series is intact, so a damaged PET
    is refused and not replaced by its neighbour.
    """
    found, damaged = sort_into_series(_within_limit(scan, files))
    volumes = [series for series in found if series.is_volume]
    if not any(series.is_corrected_pet for series in volumes):
        suspects = [file for file, modality in damaged.items() if modality in ("", "PT")]
        if suspects or (damaged and not volumes):
            raise damaged_file(scan, min(suspects or damaged))
    if not volumes:
        raise _no_volume(scan, found)
    _check_one_examination(scan, volumes)
    best = max(map(_preference, volumes))
    rivals = [series for series in volumes if _preference(series) == best]
    if len(rivals) > 1:
        raise refusal(
            scan,
            f"It holds {len(rivals)} series that could be the scan ({_listed(scan, rivals)}), and "
            "one is expected.",
            "Give the folder of the one that you want, with no other series in it.",
        )
    (chosen,) = rivals
    folders = {file.parent for file in chosen.files}
    maybe_its_own = [
        file
        for file, modality in damaged.items()
        if file.parent in folders and modality in ("", chosen.key.modality)
    ]
    return replace(chosen, files=chosen.files + maybe_its_own)


def _within_limit(scan: Path, files: Iterable[Path]) -> list[Path]:
    listed, size = [], 0
    for file in files:
        listed.append(file)
        with damage_refused(scan, file):
            size += file.stat().st_size
        if size > MAX_DICOM_BYTES:
            raise refusal(
                scan,
                f"It holds at least {size:,} bytes of DICOM; the limit is {MAX_DICOM_BYTES:,}.",
                "Give the folder of the one PET series.",
            )
    return listed


def _preference(series: Series) -> tuple[bool, ...]:
    """Return what speaks for a series, the weightiest first. Only PET is ever preferred."""
    if not series.is_pet:
        return (False,)
    return (
        True,
        not series.acquisition.other_tracer,
        series.is_corrected_pet,
        not says_whole_body(series.key.description),
        not series.is_derived,
        series.acquisition.attenuation_corrected is True,
    )


def _check_one_examination(scan: Path, volumes: list[Series]) -> None:
    """Refuse several patients, and several studies that could each be FDG-PET."""
    remedy = "Put the files of each in a folder of its own."
    patients = {series.key.patient for series in volumes}
    if len(patients) > 1:
        problem = f"It holds scans of {len(patients)} patients ({_listed(scan, volumes)})."
        raise refusal(scan, problem, remedy)
    pet = [series for series in volumes if series.is_pet and not series.acquisition.other_tracer]
    studies = {series.study for series in pet}
    if len(studies) > 1:
        problem = f"It holds {len(pet)} series of PET from {len(studies)} studies"
        raise refusal(scan, f"{problem} ({_listed(scan, pet)}).", remedy)


def _no_volume(scan: Path, found: list[Series]) -> RefusalError:
    if not found:
        return refusal(
            scan, "It holds no DICOM images.", "Give the scan's own file, or copy the whole disc."
        )
    return refusal(
        scan,
        "It holds no 3D series, only reports, localisers, projections or screen captures "
        f"({_listed(scan, found)}).",
        "Export the reconstructed PET series.",
    )


def _listed(scan: Path, found: list[Series]) -> str:
    names = []
    for series in found[:_MOST_LISTED]:
        place = Path(os.path.commonpath(series.files))
        if place == scan:
            names.append(series.name)
        else:
            names.append(f"{series.name} in {name_within(scan, place)}")
    if len(found) > _MOST_LISTED:
        names.append("...")
    return "; ".join(names)
