"""Which folders of a tree of DICOM files are one scan each.

A disc spreads one examination over many folders, and a cohort holds many examinations. Patient
and study tell them apart, unless an anonymiser has made those alike. What is left then is that no
examination holds the same image of the same series in two places.
"""

import os
from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from data_tools.scan.reading.dicom.series import Series, sort_into_series

_PICTURE, _VOLUME, _CORRECTED_PET = range(3)


@dataclass(frozen=True)
class _Place:
    """A folder's own files, or one file that holds a whole volume."""

    path: Path
    series: list[Series]
    """Empty if none of its files can be read."""


def dicom_scans(files_by_folder: dict[Path, list[Path]]) -> list[Path]:
    """Return the innermost folder, or the file, that holds each examination.

    The CT, uncorrected PET and reports that go with a corrected PET are no scans of their own. All
    else is returned, so that reading it says what is wrong with it.
    """
    places = [place for item in files_by_folder.items() for place in _places_in(*item)]
    by_study = defaultdict(list)
    for place in places:
        for study in {series.study for series in place.series}:
            by_study[study].append(place)
    best_of_study = {}
    for study, holders in by_study.items():
        of_study = [series for place in holders for series in place.series if series.study == study]
        # If several examinations share this study, only pictures are safe to pass over.
        ceiling = _VOLUME if _repeat_each_other(holders) else _CORRECTED_PET
        best_of_study[study] = min(max(map(_worth, of_study)), ceiling)

    def only_accompanies(group: list[_Place]) -> bool:
        return all(place.series for place in group) and all(
            _worth(series) < best_of_study[series.study]
            for place in group
            for series in place.series
        )

    return [_root(group) for group in _examinations(places) if not only_accompanies(group)]


def _worth(series: Series) -> int:
    if series.is_corrected_pet:
        return _CORRECTED_PET
    return _VOLUME if series.is_volume else _PICTURE


def _places_in(folder: Path, files: list[Path]) -> list[_Place]:
    found, damaged = sort_into_series(files)
    volumes = [series for series in found if series.is_volume]
    if volumes and all(series.is_multiframe for series in volumes):
        each_file = [_Place(file, sort_into_series([file])[0]) for file in files]
        each_file = [place for place in each_file if place.series or place.path in damaged]
        if not _are_one_scan(each_file):
            return each_file
    if not found and not damaged:
        return []
    # A cohort has too many files to keep all their names.
    return [_Place(folder, [replace(series, files=[]) for series in found])]


def _examinations(places: list[_Place]) -> Iterator[list[_Place]]:
    """Split places by subfolder until each group is one scan."""
    if len(places) == 1 or _are_one_scan(places):
        yield places
        return
    depth = len(_root(places).parts) if places else 0
    by_subfolder = defaultdict(list)
    for place in places:
        by_subfolder[place.path.parts[: depth + 1]].append(place)
    for group in by_subfolder.values():
        yield from _examinations(group)


def _are_one_scan(places: list[_Place]) -> bool:
    found = [series for place in places for series in place.series]
    if len({series.study for series in found}) != 1 or not all(place.series for place in places):
        return False
    if _repeat_each_other(places):
        return False
    # Without PET nothing says which of several volumes is the scan, so each is one.
    volumes = {series.key for series in found if series.is_volume}
    return len(volumes) <= 1 or any(series.is_pet for series in found)


def _repeat_each_other(places: list[_Place]) -> bool:
    seen: set[Hashable] = set()
    for place in places:
        images = {image for series in place.series for image in _images_of(series)}
        if not seen.isdisjoint(images):
            return True
        seen |= images
    return False


def _images_of(series: Series) -> Iterator[Hashable]:
    """Name each image by its role in an examination, which is alike from patient to patient."""
    key = series.key
    roles: list[Hashable] = []
    if series.is_pet:
        kind = (series.is_corrected_pet, series.is_derived)
        roles = [(kind, "number", key.number), (kind, "description", key.description)]
    elif series.is_volume:
        roles = [(key.modality, key.number, key.description)]
    return ((role, instance) for role in roles for instance in series.instances)


def _root(places: list[_Place]) -> Path:
    return Path(os.path.commonpath([place.path for place in places]))
