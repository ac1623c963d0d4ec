"""Who is in a cohort, with which label and which scans."""

from data_tools.cohort.diagnoses import is_control
from data_tools.cohort.listing import Cohort, CohortScan
from data_tools.cohort.sources import read_cohort, read_partly_labelled, read_unlabelled

__all__ = [
    "Cohort",
    "CohortScan",
    "is_control",
    "read_cohort",
    "read_partly_labelled",
    "read_unlabelled",
]
