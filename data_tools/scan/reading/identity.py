"""Whose scan a file says that it is. This is patient data, and never goes into a model."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Identity:
    """What a DICOM header says. A tag that is absent is empty."""

    patient_name: str = ""
    patient_id: str = ""
    scan_date: str = ""
    """As YYYY-MM-DD."""
    series: str = ""
    """Its number and description."""
