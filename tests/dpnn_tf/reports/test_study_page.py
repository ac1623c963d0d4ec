import json
import re
import shutil

import matplotlib
import pytest

from dpnn_tf.reports.redraw import redraw
from dpnn_tf.study.comparison import compare_studies
from dpnn_tf.study.maps import MOST_MISTAKES, StudyMaps
from dpnn_tf.study.predictions import read_predictions
from tests.dpnn_tf.reports.looking import (
    MARKUP,
    MATHS,
    SCRIPT,
    centre,
    pixels,
    rows,
    warm,
)
from tests.dpnn_tf.reports.saved_studies import save_rows, saved_study

SCORES = ("accuracy", "balanced_accuracy", "macro_auc")


def write_study_page(folder):
    return redraw(folder, anonymous=False)


def as_shown(values, name):
    if values[name] is None:
        return "undefined"
    if values["intervals"][name] is None:
        return f"{100 * values[name]:.1f}"
    low, high = values["intervals"][name]
    return f"{100 * values[name]:.1f} ({100 * low:.1f}\N{EN DASH}{100 * high:.1f})"


def class_cells(rates):
    counted = [f"{as_shown(rates, r)} {n}/{of}" for r, (n, of) in rates["counts"].items()]
    return [*counted, as_shown(rates, "auc")]


def assert_numbers_are_those_of_metrics_json(page, folder):
    metrics = json.loads((folder / "metrics.json").read_text())
    headline = [f"{metrics[name]:.1%}" for name in (*SCORES, "answered")]
    assert page.locator("#scores b").all_inner_texts() == headline
    assert rows(page, "#per-class")[1 : 1 + len(metrics["per_class"])] == [
        [name, *class_cells(rates)] for name, rates in metrics["per_class"].items()
    ]
    assert rows(page, "#confusion") == [["", *metrics["confusion"]]] + [
        [name, *map(str, row.values())] for name, row in metrics["confusion"].items()
    ]
    assert [row[:2] + row[-3:] for row in rows(page, "#sites")[1:]] == [
        [site, str(scores["scans"]), *(as_shown(scores, name) for name in SCORES)]
        for site, scores in metrics["by_site"].items()
    ]
    is_balanced = json.loads((folder / "study.json").read_text())["equal_prior"]
    error = metrics["balanced_calibration_error" if is_balanced else "expected_calibration_error"]
    assert f"error is {100 * error:.1f} points" in page.inner_text("#calibration")


def test_a_trained_run(run, visit):
    page, table = visit(run / "report.html"), read_predictions(run)
    assert_numbers_are_those_of_metrics_json(page, run)
    wrong = table[table["predicted"] != table["diagnosis"]]
    order = wrong.filter(like="p_").max(axis=1).sort_values(ascending=False).index
    shown = page.locator(".mistake figcaption > b").all_inner_texts()
    assert shown == wrong.loc[order, "subject"].tolist()
    assert [page.locator(f"#{part} img").count() for part in ("learning", "projections")] == [3, 3]
    assert "simulated" in page.inner_text("#simulated")
    assert "the exported model is their ensemble" in page.inner_text("main")
    for setting in ("stratified 3-fold", "of 6 mm", "batches of 8", "10 epochs", "8 unlabelled"):
        assert setting in page.inner_text("#methods")
    for fact in ("Every scan was registered", "ICBM152", "Clopper-Pearson", "tensorflow 2."):
        assert fact in page.inner_text("#methods")


def test_hostile_names_stay_text_and_an_undefined_rate_says_so(tmp_path, visit):
    folder = saved_study(tmp_path, classes=(MATHS, MARKUP, "NA", SCRIPT), scans=120, maps=9)
    page = visit(write_study_page(folder))
    assert_numbers_are_those_of_metrics_json(page, folder)
    assert rows(page, "#per-class")[-1][3] == "undefined 0/0"
    assert f"{MATHS}: AUC" in (folder / "manuscript" / "figure-roc.svg").read_text(encoding="utf-8")
    assert SCRIPT in page.inner_text("#mistakes")
    assert "the first 6 are drawn" in page.inner_text("main")
    assert page.locator("script, #simulated").count() == 0
    table = read_predictions(folder)
    assert page.locator(".mistake").count() == (table["predicted"] != table["diagnosis"]).sum()
    assert page.locator("figure.mistake").count() == MOST_MISTAKES


def test_evidence_on_the_left_is_drawn_under_the_l(tmp_path, visit):
    page = visit(write_study_page(saved_study(tmp_path)))
    for part in ("#attribution", "#mistakes"):
        axial = page.locator(f"{part} .marks > span", has_text="z =").first
        assert axial.text_content().startswith("LR")
        assert centre(warm(pixels(axial)))[0] < 0.3
    assert "No scan of this class was classified correctly" in page.inner_text("#attribution")


@pytest.mark.parametrize("checked", [True, False])
def test_an_evaluation_counts_its_refused_scans(tmp_path, visit, checked):
    folder = saved_study(tmp_path, kind="evaluation", overlap_checked=checked, equal_prior=checked)
    page = visit(write_study_page(folder))
    assert_numbers_are_those_of_metrics_json(page, folder)
    assert "25 scans: 24 answered, 0 indeterminate and 1 refused" in page.inner_text("#statuses")
    assert rows(page, "#refused-scans")[1][::3] == [
        "patient-x",
        f"private/x.nii: {MARKUP} is empty.",
    ]
    assert ("was not checked" in page.inner_text("#overlap")) != checked
    assert not re.search(r"\bfolds?\b", page.inner_text("body"))


def test_a_comparison_has_every_method_and_their_differences(tmp_path, visit):
    methods, classes = ("paper", "ssm-pca", "tensor-svm", "resnet3d", "bl2"), ("a", "b", "c")
    for method in methods:
        saved_study(tmp_path / method, method, classes, maps=int(method == "paper"))
    comparison = compare_studies(tmp_path, methods, classes)
    comparison.write(tmp_path / "comparison.json")
    write_study_page(tmp_path / "ssm-pca")

    page = visit(redraw(tmp_path, anonymous=False))
    saved = {m: json.loads((tmp_path / m / "metrics.json").read_text()) for m in methods}
    assert [row[:4] for row in rows(page, "#overall")[1:]] == [
        [m, *(as_shown(saved[m], name) for name in SCORES)] for m in methods
    ]
    assert "paper 2:05, ssm-pca 2:05" in page.inner_text("#method-pages")
    assert rows(page, "#per-class")[1:] == [
        [name, m, *class_cells(saved[m]["per_class"][name])] for name in classes for m in methods
    ]
    gaps = [row for row in rows(page, "#differences") if row[1] == "Accuracy"]
    assert [row[0] for row in gaps] == list(methods[1:])
    assert [float(row[2].split()[0].replace("\N{MINUS SIGN}", "-")) for row in gaps] == [
        round(100 * (saved[m]["accuracy"] - saved["paper"]["accuracy"]), 1) for m in methods[1:]
    ]
    assert page.locator("#overlaid img").count() == 3
    for words in ("one sagittal map", "principal", "support vector", "residual", "not pretrained"):
        assert words in page.inner_text("#methods")

    baseline = visit(tmp_path / page.get_by_role("link", name="ssm-pca").get_attribute("href"))
    assert_numbers_are_those_of_metrics_json(baseline, tmp_path / "ssm-pca")
    assert not {"ensemble.", "Adam"} & set(baseline.inner_text("main").split())


@pytest.mark.parametrize("kind", ["cross_validation", "evaluation"])
def test_the_anonymous_page_holds_no_id_path_or_message(tmp_path, kind):
    folder = saved_study(tmp_path / "private", kind=kind, scans=100)
    named, anonymous = (redraw(folder, anonymous) for anonymous in (False, True))
    assert (named.name, anonymous.name) == ("report.html", "report-anonymous.html")
    for secret in ("patient-", "private/", "alert(1)"):
        assert secret in named.read_text(encoding="utf-8")
        assert secret not in anonymous.read_text(encoding="utf-8")
    assert "is empty" not in anonymous.read_text(encoding="utf-8")


def test_saved_files_alone_give_the_same_page_whatever_a_notebook_has_set(run, tmp_path):
    copy = shutil.copytree(
        run, tmp_path / "moved", ignore=shutil.ignore_patterns("model", "*.html")
    )
    with matplotlib.rc_context({"text.usetex": True, "axes.facecolor": "black"}):
        before = dict(matplotlib.rcParams.items())
        assert redraw(copy, False).read_bytes() == (run / "report.html").read_bytes()
        assert dict(matplotlib.rcParams.items()) == before


def test_a_cohort_of_healthy_people_has_a_page_that_counts_their_answers(tmp_path, visit):
    healthy = {"diagnosis": "HC", "role": "other", "predicted": "a", "p_a": 0.9, "p_b": 0.1}
    listed = [healthy | {"subject": str(n), "status": "indeterminate"} for n in range(8)]
    listed[0] |= {"status": "ok"}
    listed[1] |= {"diagnosis": "unclear", "role": "undiagnosed"}
    page = visit(write_study_page(save_rows(tmp_path, listed, ("a", "b"), kind="evaluation")))
    assert "1 answered, 7 indeterminate and 0 refused" in page.inner_text("#statuses")
    assert "7 scans with another diagnosis, wrongly answered as a or b: 1" in page.inner_text(
        "main"
    )
    assert rows(page, "#answers")[1:3] == [
        ["Other: HC", "7", "1", "0", "6", "0"],
        ["No diagnosis", "1", "0", "0", "1", "0"],
    ]
    assert page.locator("#scores, #per-class, #mistakes").count() == 0


def test_a_cohort_too_small_for_its_target_is_told_what_it_can_show(tmp_path):
    page = write_study_page(saved_study(tmp_path, attainable_error=0.12, min_confidence=1))
    assert "--set study.target_error=0.12, which needs no retraining" in page.read_text("utf-8")
    page = write_study_page(saved_study(tmp_path, attainable_error=0.03))
    assert "target_error" not in page.read_text("utf-8")


def test_the_page_has_contents_and_reads_on_a_tablet_and_on_paper(tmp_path, visit):
    page = visit(write_study_page(saved_study(tmp_path, classes=("MSA", "PD", "PSP"), scans=60)))
    links = page.locator("nav a").evaluate_all("links => links.map(a => [a.hash, a.innerText])")
    assert links == page.locator("h2").evaluate_all("hs => hs.map(h => ['#' + h.id, h.innerText])")

    page.set_viewport_size({"width": 768, "height": 1000})
    lines = "spans => spans.map(s => s.getBoundingClientRect().height / 20)"
    assert max(page.locator(".interval").evaluate_all(lines)) < 1.5
    overflows = "boxes => boxes.map(box => box.scrollWidth > box.clientWidth)"
    assert not any(page.locator(".scroll").evaluate_all(overflows))

    page.emulate_media(media="print")
    sizes = "es => es.map(e => parseFloat(getComputedStyle(e).fontSize) * e.currentCSSZoom * 0.75)"
    assert min(page.locator(".note, small, td").evaluate_all(sizes)) > 8.4


def test_a_method_without_projections_has_its_attribution_drawn(tmp_path, visit):
    maps = StudyMaps.load(saved_study(tmp_path))
    for arrays in (*maps.classes.values(), *maps.mistakes.values()):
        del arrays["projection"]
    maps.save(tmp_path)
    page = visit(write_study_page(tmp_path))
    assert page.locator("#projections").count() == 0
    assert page.locator("#mistakes .strip").count() == len(maps.mistakes)
