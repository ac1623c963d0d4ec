import json
import re
import shutil

import matplotlib
import numpy as np
import pytest

from data_tools.base.tables import write_table
from data_tools.scan.grid import Grid
from dpnn_tf.config import load_config
from dpnn_tf.reports.redraw import redraw
from dpnn_tf.reports.study_page import write_study_page
from dpnn_tf.study.comparison import compare_studies
from dpnn_tf.study.description import StudyDescription
from dpnn_tf.study.maps import MOST_MISTAKES, MapCollector
from dpnn_tf.study.metrics import compute_metrics
from dpnn_tf.study.predictions import predictions_table, read_predictions
from tests.dpnn_tf.reports.looking import (
    FORMULA,
    MARKUP,
    MATHS,
    SCRIPT,
    centre,
    pixels,
    rows,
    warm,
)

GRID = Grid(shape=(12, 14, 10), voxel_mm=4, origin_mm=(-22, -26, -18))
SCORES = ("accuracy", "balanced_accuracy", "macro_auc")


def saved_study(folder, method="paper", classes=("a", "b"), scans=24, maps=1, **description):
    """The last class is never predicted, and the evidence lies on the left."""
    folder.mkdir(exist_ok=True)
    rng, collector, listed = np.random.default_rng(list(method.encode())), MapCollector(), []
    evaluated = description.get("kind") == "evaluation"
    for row in range(scans):
        label = row % len(classes)
        chances = rng.dirichlet([3] * (len(classes) - 1) + [1])
        chances[-1] = chances[:-1].max() * rng.uniform(0.1, 0.9)
        chances /= chances.sum()
        subject = {0: FORMULA, len(classes) - 1: SCRIPT}.get(row, f"patient-{row}")
        listed.append(
            {"subject": subject, "path": f"private/{row}.nii", "site": (MARKUP, "north")[row % 2]}
            | {"diagnosis": classes[label], "predicted": classes[chances.argmax()], "status": "ok"}
            | {"fold": "" if evaluated else f"patient-{row % 3}"}
            | {f"p_{name}": chance for name, chance in zip(classes, chances, strict=True)}
        )
        collector.add(row, label, chances, rng.random(GRID.shape))
    if evaluated:
        message = f"private/x.nii: {MARKUP} is empty."
        listed.append({"subject": "patient-x", "status": "refused", "message": message})
    else:
        recipe = method if method in ("paper", "bl2", "resnet3d") else "default"
        config = load_config(recipe, [f"name={method}", "data.template=private/template.nii"])
        (folder / "config.yaml").write_text(config.to_yaml())
    if maps:
        attribution = np.zeros(GRID.shape)
        attribution[1:4, 3:11, 2:8] = 1
        drawn = {"projection": rng.random((7, 5, maps)), "attribution": attribution}
        collector.maps(lambda *_: drawn).save(folder)
    table = predictions_table(listed, classes)
    write_table(table, folder / "predictions.csv")
    compute_metrics(table, classes).write(folder / "metrics.json")
    usual = {"kind": "cross_validation", "simulated": False, "seconds": 125, "min_confidence": 0.7}
    data = {"modality": "generic", "grid": GRID, "intensity": "magnitude"}
    StudyDescription(method=method, classes=classes, **usual | data | description).write(
        folder / "study.json"
    )
    return folder


def as_shown(values, name):
    if values[name] is None:
        return "undefined"
    if values["intervals"][name] is None:
        return f"{100 * values[name]:.1f}"
    low, high = values["intervals"][name]
    return f"{100 * values[name]:.1f} ({100 * low:.1f}\N{EN DASH}{100 * high:.1f})"


def assert_numbers_are_those_of_metrics_json(page, folder):
    metrics = json.loads((folder / "metrics.json").read_text())
    headline = [f"{metrics[name]:.1%}" for name in (*SCORES, "answered")]
    assert page.locator("#scores b").all_inner_texts() == headline
    assert rows(page, "#per-class")[1:] == [
        [name] + [f"{as_shown(rates, r)} {n} of {of}" for r, (n, of) in rates["counts"].items()]
        for name, rates in metrics["per_class"].items()
    ]
    assert rows(page, "#confusion") == [["", *metrics["confusion"]]] + [
        [name, *map(str, row.values())] for name, row in metrics["confusion"].items()
    ]
    assert [row[:2] + row[-3:] for row in rows(page, "#sites")[1:]] == [
        [site, str(scores["scans"]), *(as_shown(scores, name) for name in SCORES)]
        for site, scores in metrics["by_site"].items()
    ]
    error = page.inner_text("#calibration-error")
    assert error == f"{100 * metrics['expected_calibration_error']:.1f}"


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


def test_hostile_names_stay_text_and_an_undefined_rate_says_so(tmp_path, visit):
    folder = saved_study(tmp_path, classes=(MATHS, MARKUP, "NA", SCRIPT), scans=120, maps=9)
    page = visit(write_study_page(folder))
    assert_numbers_are_those_of_metrics_json(page, folder)
    assert rows(page, "#per-class")[-1][3] == "undefined 0 of 0"
    assert f"{MATHS}: AUC" in page.inner_text(".legend")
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
    folder = saved_study(tmp_path, kind="evaluation", overlap_checked=checked)
    page = visit(write_study_page(folder))
    assert_numbers_are_those_of_metrics_json(page, folder)
    assert "1 of 25 scans" in page.inner_text("#refused-count")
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
    assert rows(page, "#methods-compared")[1:] == [
        [m, *(as_shown(saved[m], name) for name in SCORES), "2:05"] for m in methods
    ]
    assert [row[-5:] for row in rows(page, "#per-class")[1:]] == [
        [m, *(as_shown(saved[m]["per_class"][name], r) for r in ("tpr", "tnr", "ppv", "npv"))]
        for name in classes
        for m in methods
    ]
    assert [(row[0], row[1].split()[0]) for row in rows(page, "#differences")[1:]] == [
        (m, f"{100 * (saved[m]['accuracy'] - saved['paper']['accuracy']):+.1f}")
        for m in methods[1:]
    ]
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
        before = dict(matplotlib.rcParams.copy().items())
        assert redraw(copy, False).read_bytes() == (run / "report.html").read_bytes()
        assert dict(matplotlib.rcParams.items()) == before
