import json
import shutil

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from data_tools.base.findings import RefusalError
from data_tools.records.index import PreparedData
from dpnn_tf import api
from dpnn_tf.config import load_config
from dpnn_tf.methods.folds import FoldResult
from dpnn_tf.study.results import Study
from tests.dpnn_tf.networks import build_network

QUICK = ["study.folds=2", "study.inner_folds=2", "finetuning.max_epochs=5"]
QUICK += ["pretraining.max_epochs=2"]
PROBABILITIES = ["p_MSA", "p_PD", "p_PSP"]


@pytest.fixture(scope="module")
def model(run):
    return api.load_model(run)


def test_a_run_has_one_held_out_prediction_per_scan_and_beats_chance(cohort, run):
    study, sheet = Study.open(run), pd.read_csv(cohort / "labels.csv")
    table = study.predictions
    assert list(table)[:8] == ["subject", "path", "diagnosis", "fold", "predicted", *PROBABILITIES]
    assert table[list(sheet)].to_numpy().tolist() == sheet.to_numpy().tolist()
    np.testing.assert_allclose(table[PROBABILITIES].sum(axis=1), 1)
    accuracy = json.loads((run / "metrics.json").read_text())["accuracy"]
    assert accuracy == (table["predicted"] == table["diagnosis"]).mean()
    assert study.metrics.intervals["balanced_accuracy"][0] > 0.45  # Chance is a third.


@pytest.mark.parametrize(
    ("stage", "tags"),
    [
        ("pretraining", ["loss/validation", "mse/training", "ssim/training", "rate/compression"]),
        ("finetuning", ["accuracy/training", "rate/compression", "rate/classification"]),
        ("finetuning-inner-1", ["loss/validation", "accuracy/validation"]),
    ],
)
def test_tensorboard_has_each_stage_of_each_fold(run, stage, tags):
    for fold in (1, 2, 3):
        events = EventAccumulator(str(run / "tensorboard" / f"fold-{fold}" / stage)).Reload()
        assert {*tags, "loss/training", "projection beside target"} <= set(events.Tags()["tensors"])


def test_the_export_agrees_with_the_trained_networks(prepared, run, model):
    data = PreparedData.open(prepared)
    volumes = np.stack([data.read(scan).volume for scan in data.index.labelled[:6]])
    volumes = [volume / volume[volume > volume.mean() / 8].mean() for volume in volumes]
    network = build_network(load_config(run / "config.yaml").network, data.index.preprocessing, 3)
    logits = []
    for result in map(FoldResult.load, (run / "folds").iterdir()):
        network.set_weights(result.weights)
        logits.append(network.whole()(np.stack(volumes))["logits"] / result.temperature)
    exported = [list(p.probabilities.values()) for p in model.predictor.predict_volumes(volumes)]
    np.testing.assert_allclose(exported, softmax(np.mean(logits, axis=0), axis=1), atol=1e-5)


def test_a_prediction_is_independent_of_its_batch_its_units_and_its_axis_order(cohort, model):
    first, *others = sorted((cohort / "scans").iterdir())[:5]
    image = nib.load(first)
    other_units = nib.Nifti1Image(image.get_fdata() * 3700, image.affine)
    reordered = image.as_reoriented([[2, -1], [0, 1], [1, -1]])
    together = model.predict([first, other_units, reordered, *others])[PROBABILITIES].to_numpy()
    alone = model.predict(first)[PROBABILITIES].to_numpy()
    np.testing.assert_allclose(together[:3], np.repeat(alone, 3, axis=0), atol=1e-5)
    assert np.abs(together[3:] - alone).max() > 0.1


def test_the_export_names_no_subject(run):
    files = [file for file in (run / "model").rglob("*") if file.is_file()]
    assert not any(name in f.read_bytes() for f in files for name in (b"sim3-", b"pool3-"))


def test_folds_run_as_separate_jobs_give_the_same_predictions(prepared, run, tmp_path):
    """This also shows that the same seed gives the same result, whatever ran before."""
    moved = shutil.copytree(prepared, tmp_path / "moved")
    api.train_fold(moved, tmp_path / "run", 3)
    assert not (tmp_path / "run" / "metrics.json").exists()
    written = (tmp_path / "run" / "folds" / "fold-3.npz").stat().st_mtime_ns
    study = api.train(moved, tmp_path / "run")
    assert (tmp_path / "run" / "folds" / "fold-3.npz").stat().st_mtime_ns == written
    pd.testing.assert_frame_equal(study.predictions, Study.open(run).predictions, check_exact=True)


def test_other_data_or_another_config_never_resumes_a_run(prepared, run, blobs, tmp_path):
    before = (run / "predictions.csv").read_bytes()
    with pytest.raises(RefusalError, match=r"another config: study\.seed=0"):
        api.train(prepared, run, overrides=["study.seed=1"])
    with pytest.raises(RefusalError, match="other scans or labels"):
        api.train(api.prepare(blobs(), tmp_path, config="generic").folder, run)
    api.train(prepared, run)
    assert (run / "predictions.csv").read_bytes() == before
    assert not (run / "model" / "2").exists()


def test_a_users_own_files_are_not_overwritten(prepared, tmp_path):
    (tmp_path / "config.yaml").write_text("mine")
    with pytest.raises(RefusalError, match=r"would overwrite what it did not write: config\.yaml"):
        api.train(prepared, tmp_path)
    assert (tmp_path / "config.yaml").read_text() == "mine"


def test_a_damaged_shard_is_named_and_leaves_no_result(prepared, tmp_path):
    data = PreparedData.open(shutil.copytree(prepared, tmp_path / "data"))
    scan = data.index.labelled[0]
    with (data.folder / scan.shard).open("r+b") as shard:
        shard.seek(scan.offset + 999)
        shard.write(b"damage")
    with pytest.raises(RefusalError, match="shard is missing or damaged"):
        api.compare(data.folder, tmp_path / "out", methods=["tensor-svm"])
    assert not list(tmp_path.rglob("metrics.json"))


def train_generic(sheet, folder):
    api.prepare(sheet, folder / "data", config="generic", overrides=QUICK)
    return api.train(folder / "data", folder / "run")


def test_left_is_told_from_right_and_drawn_on_the_left(blobs, tmp_path):
    assert train_generic(blobs(), tmp_path).metrics.accuracy == 1
    explanation = api.load_model(tmp_path / "run").explain(blobs(seed=1).with_name("0.nii"))
    assert explanation.prediction.predicted == "left"
    seen = explanation.scan.get_fdata()
    assert seen[:5].sum() > seen[5:].sum()
    assert explanation.attribution.get_fdata()[1:4, 4:8, 3:6].mean() > 0
    assert nib.aff2axcodes(explanation.attribution.affine) == ("R", "A", "S")


def test_shuffled_labels_score_at_chance(blobs, tmp_path):
    """The networks do learn them by heart, so a leak would show."""
    study = train_generic(blobs(subjects=100, shuffled=True), tmp_path)
    history = pd.read_csv(study.folder / "history.csv")
    assert history["training_accuracy"].max() > 0.85
    assert 0.35 < study.metrics.macro_auc < 0.65


def test_prepare_leaves_a_newer_releases_data_as_it_is(cohort, prepared, tmp_path):
    data = shutil.copytree(prepared, tmp_path / "data")
    (data / "index.json").write_text('{"format_version": 99}')
    before = {file: file.read_bytes() for file in data.rglob("*") if file.is_file()}
    with pytest.raises(RefusalError, match="prepared data has format version 99"):
        api.prepare(cohort / "labels.csv", data)
    assert {file: file.read_bytes() for file in before} == before


@pytest.mark.parametrize("lost", ["model", "maps.npz", "predictions.csv"])
def test_a_deleted_result_is_made_again_and_the_users_files_stay(prepared, run, lost, tmp_path):
    copy = shutil.copytree(run, tmp_path / "run", ignore=shutil.ignore_patterns(lost))
    (copy / "checkpoints").mkdir()
    for name in ("notes.npz", "fold-1-finetuning-inner-2.npz"):
        (copy / "checkpoints" / name).touch()
    api.train(prepared, copy)
    assert (copy / "predictions.csv").read_bytes() == (run / "predictions.csv").read_bytes()
    assert (copy / "maps.npz").stat().st_size == (run / "maps.npz").stat().st_size
    assert [version.name for version in (copy / "model").glob("[0-9]")] == ["1"]
    assert [file.name for file in (copy / "checkpoints").iterdir()] == ["notes.npz"]
    assert not (run / "checkpoints").exists()


def test_a_comparison_takes_in_nothing_from_other_data_or_other_folds(prepared, blobs, tmp_path):
    out, other = tmp_path / "out", tmp_path / "other"
    api.compare(prepared, out, methods=["tensor-svm"])
    data = api.prepare(blobs(), tmp_path / "data", config="generic").folder
    with pytest.raises(RefusalError, match="comparison on other scans"):
        api.compare(data, out, methods=["ssm-pca"])
    with pytest.raises(RefusalError, match=r"another config: study\.seed=0"):
        api.compare(prepared, out, methods=["ssm-pca"], overrides=["study.seed=1"])

    api.compare(prepared, other, methods=["tensor-svm"], overrides=["study.seed=1"])
    shutil.copy(other / "tensor-svm/folds/fold-2.npz", out / "tensor-svm/folds")
    (out / "tensor-svm/metrics.json").unlink()
    with pytest.raises(RefusalError, match=r"fold-2\.npz: This is of another fold"):
        api.compare(prepared, out, methods=["tensor-svm"])


def test_another_target_error_needs_no_training(prepared, run, tmp_path):
    copy = shutil.copytree(run, tmp_path / "run")
    folds = {file: file.read_bytes() for file in (copy / "folds").iterdir()}
    study = api.train(prepared, copy, overrides=["study.target_error=0.3"])
    assert study.metrics.answered > Study.open(run).metrics.answered
    assert {file: file.read_bytes() for file in folds} == folds
    assert api.load_model(copy).card.target_error == 0.3
    assert api.load_model(copy / "model" / "1").card.target_error == 0.05


def test_other_diagnoses_and_unknown_ones_get_a_prediction_and_no_score(blobs, tmp_path):
    sheet = blobs()
    rows = pd.read_csv(sheet)
    rows.loc[:5, "diagnosis"] = ["AD", "AD", "AD", "HC", "unknown", "-99"]
    rows.to_csv(sheet, index=False)
    settings = [*QUICK, "data.classes=[left,right]"]
    api.prepare(sheet, tmp_path / "data", config="generic", overrides=settings)
    (study,) = api.compare(tmp_path / "data", tmp_path / "out", methods=["ssm-pca"]).values()
    metrics = study.metrics
    assert (metrics.scans, metrics.accuracy, metrics.undiagnosed) == (34, 1, 2)
    assert {name: group.scans for name, group in metrics.other_groups.items()} == {"AD": 3, "HC": 1}
    predicted = study.predictions.set_index("subject").loc[rows["subject"][:6], "predicted"]
    assert list(predicted) == ["left", "right"] * 3
