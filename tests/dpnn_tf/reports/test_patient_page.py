from dataclasses import replace
from io import BytesIO

import nibabel as nib
import numpy as np
import pytest
from pypdf import PdfReader

from data_tools.base.findings import RefusalError
from data_tools.scan.reading.files import find_scans
from data_tools.scan.reading.identity import Identity
from dpnn_tf import api
from serving.card import Adaptation
from serving.intake import Picture
from serving.predictor import Prediction
from tests.dpnn_tf.reports.answers import CARD, GRID, answer, write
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


def test_a_trained_models_page_and_map(cohort, run, tmp_path, visit):
    model, scan = api.load_model(run), min((cohort / "scans").iterdir())
    (row,) = model.predict(scan, report=tmp_path).to_dict("records")
    (file,) = tmp_path.glob(f"{scan.name.removesuffix('.nii.gz')}-*.html")
    page = visit(file)
    assert row["status"] in page.inner_text("#verdict .badge").lower()
    shown = {name: float(text.strip("<>%")) for name, _, text in rows(page, "#probabilities")}
    assert shown == pytest.approx({c: 100 * row[f"p_{c}"] for c in model.card.classes}, abs=0.1)
    assert "trained on simulated data" in page.inner_text("#simulated")
    assert page.locator("#projections img").count() == 4
    assert rows(page, "#deep-ranges")[0] == ["Region", "This scan", *model.card.classes]

    explained = model.explain(scan)
    page.click("summary:text('Quality checks')")
    quality = {row[0]: row[1] for row in rows(page, "#quality")[1:]}
    assert len(quality) == len(explained.prediction.quality) + 1
    assert quality["Likeness"] == f"{explained.prediction.quality['likeness']:.2f}"
    saved = nib.load(tmp_path / page.inner_text("#map"))
    np.testing.assert_allclose(saved.affine, explained.attribution.affine)
    np.testing.assert_allclose(saved.get_fdata(), explained.attribution.get_fdata(), atol=1e-7)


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
    assert page.inner_text("#verdict h2") == f"If this is {SCRIPT} or {MATHS}: most like {SCRIPT}"
    assert page.locator("#simulated").count() == 0


def test_a_scan_without_an_answer_gets_no_verdict(tmp_path, visit):
    blank = Picture(np.zeros(GRID.shape, np.float32), GRID)
    unsure = answer(
        "1.nii", status="indeterminate", message="Odd.", picture=blank, attribution=blank.voxels
    )
    files = write(tmp_path, unsure, Prediction("2.nii", "refused", "It is empty."))
    said = [
        (page.inner_text("#verdict h2"), page.inner_text("#message")) for page in map(visit, files)
    ]
    assert said == [("No answer", "Odd."), ("Not classified", "It is empty.")]
    assert len(list(tmp_path.glob("*.nii.gz"))) == 1


def test_a_score_beyond_its_limit_is_marked(tmp_path, visit):
    (file,) = write(tmp_path, answer(unlikeness=1.2, quality={"coverage": 0.95, "likeness": 0.9}))
    page = visit(file)
    assert not page.is_visible("#quality")
    page.click("summary:text('Quality checks')")
    marks = {row[0]: row[2].partition("too ")[2] for row in rows(page, "#quality")[1:]}
    assert marks == {"Distance from the training scans": "high", "Likeness": "", "Coverage": "low"}


@pytest.mark.parametrize("unlikeness", [1.01, float("nan")])
def test_an_unfamiliar_scan_shows_nothing_of_its_likeliest_class(tmp_path, visit, unlikeness):
    declined = answer(status="indeterminate", message="Unlike.", unlikeness=unlikeness)
    for_the_other_class = replace(
        declined,
        predicted=MATHS,
        probabilities={SCRIPT: 0.2, MATHS: 0.8},
        attribution=-declined.attribution,
        projection=2 * declined.projection,
    )
    (file,) = write(tmp_path / "one", declined)
    (other,) = write(tmp_path / "other", for_the_other_class)
    assert file.read_bytes() == other.read_bytes()
    page = visit(file)
    assert page.inner_text("#verdict h2") == "No answer"
    assert page.locator("#slices img").count() == 1


def test_a_refused_scan_has_its_picture_and_its_scores_limits(tmp_path, visit):
    picture, message = answer().picture, f"Use `--config {SCRIPT}`."
    refused = Prediction("1.nii", "refused", message, quality={"coverage": 0.5}, picture=picture)
    page = visit(*write(tmp_path, refused))
    assert page.inner_text("#message") == f"Use --config {SCRIPT}."
    assert page.is_visible("#slices img")
    assert rows(page, "#quality")[1][:3] == ["Coverage", "0.50", "at least 0.98 too low"]


def test_every_printed_sheet_names_the_patient(tmp_path, visit):
    identity = Identity(f"SURNAME {MARKUP}", "0042", "2024-03-01", "3 Brain AC")
    page = visit(*write(tmp_path, answer("disc/SE1", identity=identity, message="Long. " * 900)))
    assert page.inner_text("h1") == identity.patient_name
    assert page.locator("#identity b").all_inner_texts() == ["0042", "2024-03-01", "3 Brain AC"]
    sheets = [sheet.extract_text() for sheet in PdfReader(BytesIO(page.pdf())).pages]
    assert len(sheets) > 1
    assert all("SURNAME" in sheet and "0042" in sheet for sheet in sheets)


ADAPTED = Adaptation(people=30, labelled=0, healthy=0, shares={}, limit_factors=(1,))


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"equal_prior": True}, "equally common"),
        ({"equal_prior": False}, f"as common as in training (10 {SCRIPT}, 10 {MATHS})"),
        ({"format_version": 1}, "calibrated on the training cohort"),
        ({}, "has not been adapted"),
        ({"adaptation": ADAPTED}, "with the scans of 30 people"),
        ({"other_examples": 20}, f"Most like {SCRIPT}"),
    ],
)
def test_the_answer_box_says_what_the_answer_assumes(tmp_path, visit, changes, words):
    card = CARD.model_copy(update=changes)
    said = visit(*write(tmp_path, answer(projection=None), card=card)).inner_text("#verdict")
    assert words in said
    assert "not a diagnosis" in said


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
