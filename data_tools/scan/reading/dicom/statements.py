"""What a DICOM header says of the patient and of how the scan was made."""

import re
from contextlib import suppress

from pydicom import Dataset
from pydicom.multival import MultiValue
from pydicom.uid import UID

from data_tools.scan.reading.acquisition import (
    Acquisition,
    names_fdg,
    other_tracer,
    says_uncorrected,
)
from data_tools.scan.reading.identity import Identity


def identity_of(header: Dataset, series_number: str) -> Identity:
    """Return whose scan a header says that it is."""
    return Identity(
        patient_name=" ".join(text_of(header, "PatientName").replace("^", " ").split()),
        patient_id=text_of(header, "PatientID"),
        scan_date=_scan_date(header),
        series=f"{series_number} {text_of(header, 'SeriesDescription')}".strip(),
    )


def acquisition_of(header: Dataset, modality: str, sop_class: UID) -> Acquisition:
    """Return what a header says of the modality, the tracer and attenuation correction."""
    names, free_text = [], [text_of(header, "Radiopharmaceutical")]
    for dose in header.get("RadiopharmaceuticalInformationSequence") or ():
        free_text.append(text_of(dose, "Radiopharmaceutical"))
        for code in dose.get("RadiopharmaceuticalCodeSequence") or ():
            names.append(text_of(code, "CodeMeaning"))
        for code in dose.get("RadionuclideCodeSequence") or ():
            free_text.append(text_of(code, "CodeMeaning"))
    description = text_of(header, "SeriesDescription")
    # Anonymisers blank the modality, and some older PET scanners file their images under NM.
    is_pet_class = re.search("Positron|PET", sop_class.name)
    if (is_pet_class and not modality) or (
        modality == "NM" and any(map(names_fdg, (*names, *free_text)))
    ):
        modality = "PT"
    titles = [description] if modality in ("PT", "NM") else []
    return Acquisition(
        modality=modality,
        other_tracer=other_tracer(names=names, free_text=free_text, titles=titles),
        attenuation_corrected=_attenuation_corrected(header, description),
    )


def _attenuation_corrected(header: Dataset, description: str) -> bool | None:
    if answer := text_of(header, "AttenuationCorrected"):
        return answer.upper() != "NO"
    if corrections := text_of(header, "CorrectedImage"):
        return "ATTN" in corrections.upper()
    return False if says_uncorrected(description) else None


def _scan_date(header: Dataset) -> str:
    for keyword in ("AcquisitionDate", "AcquisitionDateTime", "SeriesDate", "StudyDate"):
        if date := re.match(r"(\d{4})\.?(\d\d)\.?(\d\d)", text_of(header, keyword)):
            return "-".join(date.groups())
    return ""


def text_of(elements: Dataset, keyword: str) -> str:
    """Return a value as text, or "" if it is absent or cannot be decoded."""
    with suppress(ValueError):
        value = elements.get(keyword) or ""
        parts = value if isinstance(value, MultiValue) else [value]
        return " ".join(map(str, parts)).strip()
    return ""
