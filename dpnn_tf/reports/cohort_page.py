"""cohort.html: what `prepare` found, and every scan, worst first."""

from pathlib import Path

from data_tools.output import write_text
from data_tools.review import Review
from dpnn_tf.reports.rendering import render

COHORT_PAGE = "cohort.html"


def write_cohort_page(folder: Path) -> Path:
    page = render("base.html", title="Cohort", lines=Review.open(folder).findings)
    write_text(folder / COHORT_PAGE, page)
    return folder / COHORT_PAGE
