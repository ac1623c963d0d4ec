from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest

from data_tools.base.findings import RefusalError
from data_tools.base.progress import SILENT
from data_tools.base.schema import PackedArray
from data_tools.scan.grid import Grid
from data_tools.scan.reading.files import find_scans
from data_tools.scan.settings import Preprocessing
from dpnn_tf import api
from dpnn_tf.reports.patient_page import with_patient_pages
from serving.card import ModelCard, Provenance
from serving.predictor import Prediction
from tests.dpnn_tf.reports.looking import (
    FORMULA,
    MARKUP,
    MATHS,
    SCRIPT,
    centre,
    cold,
    pixels,
    rows,
    warm,
)

GRID = Grid(shape=(20, 24, 16), voxel_mm=4, origin_mm=(-38, -46, -30))
CLASSES = (SCRIPT, MATHS)
CARD = ModelCard(
    classes=CLASSES,
    preprocessing=Preprocessing(modality="generic", grid=GRID, intensity="magnitude"),
    min_confidence=0.8,
    target_error=0.05,
    typical_projections={
        name: PackedArray.pack(np.full((24, 16, 1), level))
        for name, level in zip(CLASSES, (0.4, 0.6), strict=True)
    },
    simulated=False,
    provenance=Provenance(
        recipe=MARKUP,
        members=5,
        training_counts=dict.fromkeys(CLASSES, 10),
        **dict.fromkeys(("accuracy", "balanced_accuracy", "macro_auc")),
    ),
)


def answer(path="scan-1.nii", seed=0, **changes):
    """Evidence for the class lies left, front and high; evidence against it on the right."""
    attribution = np.zeros(GRID.shape, np.float32)
    attribution[2:6, 15:21, 9:14], attribution[14:18, 15:21, 9:14] = 1e-3, -1e-3
    attribution[4, 18, 11] *= 1.01
    usual = Prediction(
        path,
        "ok",
        "",
        SCRIPT,
        dict(zip(CLASSES, (0.99999, 0.00001), strict=True)),
        unlikeness=0.5,
        projection=np.full((24, 16, 1), 0.45),
        volume=np.random.default_rng(seed).random(GRID.shape, np.float32),
        attribution=attribution,
    )
    return replace(usual, **changes)


def write(folder, *answers, card=CARD):
    passed = list(with_patient_pages(iter(answers), card, folder, SILENT))
    assert list(map(id, passed)) == list(map(id, answers))
    return sorted(folder.glob("*.html"))


def test_a_trained_models_page_and_map(cohort, run, tmp_path, visit):
    model, scan = api.load_model(run), min((cohort / "unlabelled").iterdir())
    (row,) = model.predict(scan, report=tmp_path).to_dict("records")
    (file,) = tmp_path.glob(f"{scan.name.removesuffix('.nii.gz')}-*.html")
    page = visit(file)
    assert row["status"] in page.inner_text("#verdict .badge").lower()
    shown = {name: float(text.strip("<>%")) for name, _, text in rows(page, "#probabilities")}
    assert shown == pytest.approx({c: 100 * row[f"p_{c}"] for c in model.card.classes}, abs=0.1)
    assert "trained on simulated data" in page.inner_text("#simulated")
    assert page.locator("#projections img").count() == 4

    explained = model.explain(scan)
    quality = {row[0]: row[1] for row in rows(page, "#quality")[1:]}
    assert len(quality) == len(explained.prediction.quality) + 1
    assert quality["Likeness"] == f"{explained.prediction.quality['likeness']:.2f}"
    saved = nib.load(tmp_path / page.inner_text("code"))
    np.testing.assert_allclose(saved.affine, explained.attribution.affine)
    np.testing.assert_allclose(saved.get_fdata(), explained.attribution.get_fdata(), atol=1e-7)


def test_the_viewer_has_left_on_the_left_and_follows_a_click(tmp_path, visit):
    (file,) = write(tmp_path, answer())
    page = visit(file)
    canvas = page.frame_locator("#viewer").locator("canvas")

    def planes():
        """Sagittal, coronal and axial are as wide as the grid's y, x and x."""
        picture = pixels(canvas)
        return np.split(picture, [picture.shape[1] * edge // 64 for edge in (24, 44)], axis=1)

    sagittal, *crosswise = planes()
    assert centre(warm(sagittal))[0] > 0.6, "the front is on the right"
    assert not cold(sagittal).any()
    for plane in crosswise:
        across, down = centre(warm(plane))
        assert across < 0.3 < 0.7 < centre(cold(plane))[0]
        assert down < 0.45

    box = canvas.bounding_box()
    canvas.click(position={"x": box["width"] * (44 + 16) / 64, "y": box["height"] * 0.25})
    sagittal, *_ = planes()
    assert cold(sagittal).any()
    assert not warm(sagittal).any()


def test_the_printed_slices_and_the_saved_map_have_left_on_the_left(tmp_path, visit):
    (file,) = write(tmp_path, answer())
    page = visit(file)
    page.emulate_media(media="print")
    axial = page.locator("#slices .marks > span", has_text="z =").first
    assert axial.text_content().startswith("LR")
    assert centre(warm(pixels(axial)))[0] < 0.3 < 0.7 < centre(cold(pixels(axial)))[0]
    # 0.001 in a voxel of 0.064 mL.
    assert "+0.016" in page.inner_text(".scale")

    saved = nib.load(next(tmp_path.glob("*.nii.gz")))
    peak = np.unravel_index(saved.get_fdata().argmax(), saved.shape)
    assert nib.affines.apply_affine(saved.affine, peak).tolist() == [-22, 26, 14]


def test_hostile_names_stay_text(tmp_path, visit):
    (file,) = write(tmp_path, answer(f"../{MARKUP}/{FORMULA}.nii.gz", message=SCRIPT))
    page = visit(file)
    assert (page.inner_text("h1"), page.inner_text("#message")) == (FORMULA, SCRIPT)
    assert rows(page, "#probabilities") == [[SCRIPT, "", ">99.9%"], [MATHS, "", "<0.1%"]]
    assert page.locator("script, #simulated").count() == 0


def test_a_scan_without_an_answer_gets_no_verdict(tmp_path, visit):
    blank = np.zeros(GRID.shape, np.float32)
    unsure = answer(
        "1.nii", status="indeterminate", message="Odd.", volume=blank, attribution=blank
    )
    files = write(tmp_path, unsure, Prediction("2.nii", "refused", "It is empty."))
    said = [
        (page.inner_text("#verdict h2"), page.inner_text("#message")) for page in map(visit, files)
    ]
    assert said == [("No answer", "Odd."), ("Not classified", "It is empty.")]
    assert len(list(tmp_path.glob("*.nii.gz"))) == 1


def test_a_score_beyond_its_limit_is_marked(tmp_path, visit):
    (file,) = write(tmp_path, answer(unlikeness=1.2, quality={"coverage": 0.95, "likeness": 0.9}))
    marks = {row[0]: row[2].partition("too ")[2] for row in rows(visit(file), "#quality")[1:]}
    assert marks == {"Unlikeness": "high", "Likeness": "", "Coverage": "low"}


def test_names_are_safe_recognisable_and_distinct(tmp_path):
    paths = ["a/pet.nii", "b/pet.nii", "a/7.nii", "b/7.nii", "", "", "..", "\udcff.nii", "𠀀" * 300]
    files = write(tmp_path / "pages", *(Prediction(path, "refused", "No.") for path in paths))
    assert [file.name.rpartition("-")[0] for file in files] == [
        *("7", "7", "a-pet", "b-pet", "image-5", "image-6", "scan", "scan", "𠀀" * 48)
    ]


def test_a_later_call_replaces_nothing(tmp_path):
    (tmp_path / "scan-1.html").write_text("the user's own")
    for file in write(tmp_path, answer()):
        file.write_text("annotated")
    before = {file: file.read_bytes() for file in tmp_path.glob("[!.]*")}
    assert len(write(tmp_path, answer())) == 2, "the same answer needs no second page"
    assert len(write(tmp_path, answer(seed=1))) == 3, "another patient under the same path"
    assert len(write(tmp_path, answer(), card=CARD.model_copy(update={"simulated": True}))) == 4
    assert {file: file.read_bytes() for file in before} == before


def test_another_commands_folder_is_refused(tmp_path):
    (tmp_path / ".dpnn").write_text("train")
    with pytest.raises(RefusalError, match="dpnn train"):
        write(tmp_path, answer())


def test_maps_written_among_the_scans_are_not_later_taken_for_scans(tmp_path):
    (own := tmp_path / "my-attribution.nii.gz").touch()
    write(tmp_path, answer())
    assert len(list(tmp_path.glob("*.nii.gz"))) == 2
    assert find_scans(tmp_path) == [own]
