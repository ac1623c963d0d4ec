"""Drawing a folder's page again, whichever command made the folder."""

from pathlib import Path

from data_tools.base.findings import refusal
from data_tools.prepare.review import QC_FILE
from dpnn_tf.reports.cohort_page import write_cohort_page
from dpnn_tf.study.comparison import COMPARISON_FILE
from dpnn_tf.study.description import DESCRIPTION_FILE


def redraw(folder: Path, anonymous: bool) -> Path:
    """Draw a folder's page from its saved files, and a study's manuscript/. Return the page."""
    if (folder / DESCRIPTION_FILE).is_file() or (folder / COMPARISON_FILE).is_file():
        # Plotting is slow to import, and prepared data does not need it.
        from dpnn_tf.reports.manuscript.folder import write_manuscript
        from dpnn_tf.reports.study_page import write_study_page
        from dpnn_tf.reports.study_report import StudyReport

        report = StudyReport.open(folder)
        page = write_study_page(report, anonymous)
        write_manuscript(report)
        return page
    if not (folder / QC_FILE).is_file():
        raise refusal(
            folder,
            "No prepared data, study or finished comparison is here.",
            "Give the --out of `dpnn prepare`, `train`, `compare` or `evaluate`. "
            "Patient pages come from `dpnn predict --report`.",
        )
    if anonymous:
        raise refusal(
            folder,
            "This is prepared data, and a cohort page has no anonymous form: it names every scan.",
            "Leave out --anonymous, or give the folder of a study.",
        )
    return write_cohort_page(folder)
