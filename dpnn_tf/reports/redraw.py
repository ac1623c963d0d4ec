"""Drawing a folder's page again, whichever command made the folder."""

from pathlib import Path

from data_tools.review import QC_FILE
from dpnn_tf.reports.cohort_page import write_cohort_page
from dpnn_tf.reports.study_page import write_study_page


def redraw(folder: Path, anonymous: bool) -> Path:
    if (folder / QC_FILE).exists():
        return write_cohort_page(folder)
    return write_study_page(folder, anonymous)
