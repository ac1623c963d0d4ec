"""Sorting DICOM files into series, and telling what each series is."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from pydicom import Dataset
from pydicom.tag import Tag
from pydicom.uid import UID, MediaStorageDirectoryStorage

from data_tools.base.findings import RefusalError
from data_tools.scan.reading.acquisition import Acquisition
from data_tools.scan.reading.dicom.parsing import damage_refused, raw_text, read_header
from data_tools.scan.reading.dicom.statements import acquisition_of, identity_of, text_of
from data_tools.scan.reading.identity import Identity

_LABEL_TAGS = {
    keyword: Tag(keyword)
    for keyword in (
        *("ImageType", "SOPClassUID", "Modality", "SeriesDescription", "PatientName", "PatientID"),
        *("StudyInstanceUID", "SeriesInstanceUID", "SeriesNumber", "InstanceNumber"),
        "ImagePositionPatient",
    )
}
_AFTER_THE_LABEL = max(_LABEL_TAGS.values()) + 1
_PICTURE_TYPE = re.compile(r"LOCALIZER|SCOUT|SCREEN|MIP(?![A-Z])|PROJECTION|PJN|AC_MAP|FUSED")
_PICTURE_TITLE = re.compile(r"(?<![a-z])(mip|mu.?map)(?![a-z])", re.IGNORECASE)


class SeriesKey(NamedTuple):
    """What all the files of a series share. Anonymisers may blank any part, the UIDs included."""

    patient: str
    """The ID or, without one, the name, which scanners do not always spell alike."""
    study_uid: str
    series_uid: str
    number: str
    description: str
    modality: str
    sop_class: str
    is_picture: bool


class Label(NamedTuple):
    """The little that is read of every file on a disc."""

    series: SeriesKey
    instance: str
    """Its number in the series or, without one, its position."""
    is_whole: bool


@dataclass(frozen=True)
class Series:
    """The files of one series, and what its header says."""

    key: SeriesKey
    files: list[Path]
    instances: set[str]
    identity: Identity
    acquisition: Acquisition
    is_volume: bool
    """False for reports, plans, raw data, localisers, projections and screen captures."""
    is_derived: bool
    is_multiframe: bool

    @property
    def name(self) -> str:
        """What messages call it: its modality, number and description."""
        return f"{self.key.modality} {self.identity.series}".strip()

    @property
    def study(self) -> tuple[str, str]:
        """The patient and the study's UID."""
        return self.key.patient, self.key.study_uid

    @property
    def is_pet(self) -> bool:
        return self.is_volume and self.acquisition.modality == "PT"

    @property
    def is_corrected_pet(self) -> bool:
        """Whether this is PET that does not deny attenuation correction."""
        return self.is_pet and self.acquisition.attenuation_corrected is not False


def sort_into_series(files: Iterable[Path]) -> tuple[list[Series], dict[Path, str]]:
    """Return the series among some files, and the files too damaged to tell.

    Each damaged file comes with its modality, or with "" if not even that can be read.
    """
    members: dict[SeriesKey, dict[Path, Label]] = defaultdict(dict)
    damaged = {}
    for file in files:
        try:
            with damage_refused(file, file):
                status = file.stat()
                label = _read_label(file, (status.st_size, status.st_mtime_ns, status.st_ctime_ns))
        except RefusalError:
            damaged[file] = ""
            continue
        if label.series.sop_class == MediaStorageDirectoryStorage:
            continue
        if label.is_whole or _holds_no_image(UID(label.series.sop_class)):
            members[label.series][file] = label
        else:
            damaged[file] = label.series.modality
    found = []
    for key, labels in _rejoined(members).items():
        largest = max(labels, key=lambda file: file.stat().st_size)  # the least likely to be cut
        try:
            with damage_refused(largest, largest):
                found.append(_describe(key, labels, read_header(largest).elements))
        except RefusalError:
            damaged |= dict.fromkeys(labels, key.modality)
    return found, damaged


def _rejoined(members: dict[SeriesKey, dict[Path, Label]]) -> dict[SeriesKey, dict[Path, Label]]:
    """Put together a series whose every slice an anonymiser gave a series UID of its own."""
    alike = defaultdict(list)
    for key in members:
        alike[key._replace(series_uid="")].append(key)
    joined = {}
    for shared, keys in alike.items():
        labels = {file: label for key in keys for file, label in members[key].items()}
        instances = {label.instance for label in labels.values()}
        if 1 < len(keys) == len(labels) == len(instances):
            joined[shared] = labels
        else:
            joined |= {key: members[key] for key in keys}
    return joined


@lru_cache(maxsize=50_000)
def _read_label(file: Path, version: tuple[int, ...]) -> Label:
    """Read a file's label once for each ``version``, though finding, hashing and loading ask."""
    header = read_header(file, before=_AFTER_THE_LABEL, tags=list(_LABEL_TAGS.values()))
    text = {keyword: raw_text(header.elements, tag) for keyword, tag in _LABEL_TAGS.items()}
    is_whole = header.end is not None
    key = SeriesKey(
        patient=text["PatientID"] or text["PatientName"].rstrip("^ ").casefold(),
        study_uid=text["StudyInstanceUID"],
        series_uid=text["SeriesInstanceUID"],
        number=text["SeriesNumber"],
        description=text["SeriesDescription"],
        modality=text["Modality"] if len(text["Modality"]) > 1 else "",
        sop_class=header.sop_class or text["SOPClassUID"],
        is_picture=bool(_PICTURE_TYPE.search(text["ImageType"].upper())),
    )
    return Label(key, text["InstanceNumber"] or text["ImagePositionPatient"], is_whole)


def forget_labels() -> None:
    """Empty the cache of files' labels, which name patients. A long-running program should."""
    _read_label.cache_clear()


def _describe(key: SeriesKey, labels: dict[Path, Label], header: Dataset) -> Series:
    # A series converted to one multi-frame file keeps its old elements a level down.
    for shared in header.get("SharedFunctionalGroupsSequence") or ():
        for converted in shared.get("UnassignedSharedConvertedAttributesSequence") or ():
            header.update(converted)
    image_type = text_of(header, "ImageType")
    return Series(
        key=key,
        files=list(labels),
        instances={label.instance for label in labels.values()},
        identity=identity_of(header, key.number),
        acquisition=acquisition_of(header, key.modality, UID(key.sop_class)),
        is_volume=_is_volume(key, header),
        is_derived="DERIVED" in image_type or "SECONDARY" in image_type,
        is_multiframe=int(header.get("NumberOfFrames") or 1) > 1,
    )


def _holds_no_image(sop_class: UID) -> bool:
    return sop_class.type == "SOP Class" and "Image Storage" not in sop_class.name


def _is_volume(key: SeriesKey, header: Dataset) -> bool:
    """Rule a series out only by what it says, so that a damaged scan is never passed over."""
    sop_class = UID(key.sop_class)
    if key.is_picture or _holds_no_image(sop_class) or _PICTURE_TITLE.search(key.description):
        return False
    if "REPROJECTION" in text_of(header, "SeriesType") or text_of(header, "Units") == "1CM":
        return False
    if not (text_of(header, "PhotometricInterpretation") or "MONOCHROME").startswith("MONOCHROME"):
        return False
    if sop_class.is_private or "Secondary Capture" in sop_class.name:
        return "Rows" in header and bool(header.get("ImageOrientationPatient"))
    return True
