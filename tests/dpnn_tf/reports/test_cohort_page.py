import subprocess
import sys

import nibabel as nib
import numpy as np
import pandas as pd
import pytest

from data_tools.base.findings import Finding, RefusalError
from data_tools.prepare.review import Review, save_review
from dpnn_tf import api
from dpnn_tf.reports.cohort_page import write_cohort_page
from dpnn_tf.reports.redraw import redraw
from tests.dpnn_tf.reports.looking import FORMULA, MARKUP, SCRIPT, centre, pixels, rows, warm


def saved_review(folder, findings=()):
    save_review(folder, [], findings, simulated=True)
    return folder


def test_counts_and_order_are_those_of_the_cohort(cohort, prepared, visit):
    page, sheet = visit(prepared / "cohort.html"), pd.read_csv(cohort / "labels.csv")
    heading, *body = rows(page, "#counts")
    shown = {row[0]: dict(zip(heading[1:], map(int, row[1:]), strict=True)) for row in body}
    for (site, diagnosis), count in sheet.value_counts(["site", "diagnosis"]).items():
        assert shown[site][diagnosis] == count
    assert shown["All"] == {"(unlabelled)": 8, "MSA": 20, "PD": 24, "PSP": 16, "All": 68}
    subjects = page.locator(".scan figcaption > b").all_text_contents()
    assert subjects == Review.open(prepared).qc["subject"].tolist()
    assert page.locator(".scan img").count() == 68
    assert warm(pixels(page.locator(".strip").first)).any(), "the template's outline"
    assert "simulated" in page.inner_text("#simulated")


def test_the_filter_counts_what_it_shows_on_screen_in_print_and_after_back(cohort, prepared, visit):
    page, sheet = visit(prepared / "cohort.html"), pd.read_csv(cohort / "labels.csv")
    at_a = sheet.query("site == 'A'")
    expected = {"psp sim": 16, "unlabelled": 8, "sim3-000": 9, "site q": 0, "site A": len(at_a)}
    for typed, count in {"PD  Site a": sum(at_a["diagnosis"] == "PD"), **expected}.items():
        page.fill("#filter", typed)
        assert page.locator(".scan:not([hidden])").count() == count
        assert page.inner_text("#shown").startswith(f"Showing {count} of 68")
    page.emulate_media(media="print")
    assert page.is_visible("#shown") and "“site A”" in page.inner_text("#shown")
    page.emulate_media(media="screen")
    page.goto("about:blank")
    page.go_back()
    count = len(at_a) if page.input_value("#filter") else 68
    assert page.locator(".scan:not([hidden])").count() == count


def test_a_thumbnail_opens_with_its_scores_and_no_stray_mark(prepared, visit):
    page, last = visit(prepared / "cohort.html"), Review.open(prepared).qc.iloc[-1]
    card = page.locator(".scan").last
    for press in (card.click, lambda: card.press("Enter")):
        press()
        assert last["subject"] in page.inner_text("#opened")
        assert f"Coverage {last['coverage']:.2f}" in page.inner_text("#opened")
        outline = warm(pixels(page.locator("#opened .strip")))
        assert outline.any() and not outline[:, :2].any()
        page.keyboard.press("Escape")
        assert not page.is_visible("#opened")


def test_a_stopped_run_shows_its_errors_first_and_names_stay_text(cohort, tmp_path, visit):
    sheet = pd.read_csv(cohort / "labels.csv").head(4)
    sheet["path"] = [str(cohort / path) for path in sheet["path"]]
    sheet[["subject", "site"]] = [[name, MARKUP] for name in (SCRIPT, FORMULA, MARKUP, "lost")]
    sheet.loc[3, "path"] = "missing.nii"
    sheet.to_csv(tmp_path / "labels.csv", index=False)
    with pytest.raises(RefusalError) as stop:
        api.prepare(tmp_path / "labels.csv", tmp_path / "data", overrides=["data.voxel_mm=6"])

    page = visit(tmp_path / "data" / "cohort.html")
    assert page.inner_text("h1") == "Preparation stopped"
    for finding in stop.value.findings:
        assert finding.problem in page.text_content("#findings")
    first, *others = page.locator(".scan figcaption > b").all_text_contents()
    assert (first, set(others)) == ("lost", {SCRIPT, FORMULA, MARKUP})
    assert rows(page, "#counts")[1][0] == MARKUP
    written = pd.read_csv(tmp_path / "data" / "qc.csv")
    assert f"'{FORMULA}" in set(written["subject"])


def test_what_is_on_the_patients_left_is_under_the_l(tmp_path, visit):
    """Generic data, stored with its first axis running to the left."""
    voxels = np.random.default_rng(0).uniform(0.1, 0.11, (12, 14, 10)).astype(np.float32)
    voxels[9:11, 10:12, 7:9] = 1
    (tmp_path / "scans" / "a").mkdir(parents=True)
    nib.Nifti1Image(voxels, np.diag([-4.0, 4, 4, 1])).to_filename(tmp_path / "scans/a/1.nii")
    with pytest.raises(RefusalError):
        api.prepare(tmp_path / "scans", tmp_path / "data", config="generic")

    page = visit(tmp_path / "data" / "cohort.html")
    assert "template" not in page.inner_text("main")
    sagittal, coronal, axial = page.locator(".marks > span").all()
    for panel, sides, spot_is_left in ((sagittal, "PA", 0), (coronal, "LR", 1), (axial, "LR", 1)):
        assert panel.text_content() == sides
        across, down = centre(pixels(panel)[2:-2, 2:-2].min(axis=2) > 240)
        assert ((across < 0.5), down < 0.5) == (spot_is_left, True)


def test_one_cause_in_many_files_is_one_entry_that_names_them_all(tmp_path, visit):
    findings = [Finding(f"scan-{n}.img", "No orientation.", "State it.") for n in range(50)]
    folder = saved_review(tmp_path, findings=[*findings, Finding(SCRIPT, MARKUP, "", "advice")])
    page = visit(write_cohort_page(folder))
    assert rows(page, "#findings")[2:] == [["advice", MARKUP, SCRIPT]]
    assert "simulated" in page.inner_text("#simulated")
    page.click("summary")
    assert all(finding.where in page.inner_text("#findings") for finding in findings)


def test_the_page_imports_no_plotting_library(tmp_path):
    code = (
        "import sys, pathlib; from dpnn_tf.reports.redraw import redraw; "
        "redraw(pathlib.Path(sys.argv[1]), False); "
        "assert not {'matplotlib', 'nilearn', 'sklearn', 'tensorflow'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, saved_review(tmp_path)], check=True)
    assert (tmp_path / "cohort.html").exists()


def test_redraw_refuses_what_it_cannot_draw(tmp_path):
    for folder in (tmp_path, tmp_path / "absent"):
        with pytest.raises(RefusalError, match="No prepared data, study or"):
            redraw(folder, False)
    with pytest.raises(RefusalError, match="no anonymous form"):
        redraw(saved_review(tmp_path), True)
