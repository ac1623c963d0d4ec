"""format_2/ holds what release 0.2.0 made of simulated FDG scans. Never regenerate it.

That is prepared data in 8 mm voxels with controls and covariates, a run, an adapted model, and
both models' answers for scans/. Pages, manuscript/ and TensorBoard's files are left out.
"""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from dpnn_tf import api
from dpnn_tf.reports.redraw import redraw
from dpnn_tf.study.results import Study


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(Path(__file__).with_name("format_2"), tmp_path / "moved")


def assert_answers_as_released(stored, model):
    released = pd.read_csv(stored / f"{model}-answers.csv")
    answers = api.load_model(stored / model).predict(stored / "scans")
    assert list(answers["status"]) == list(released["status"])
    np.testing.assert_allclose(answers["p_MSA"], released["p_MSA"], atol=0.01)


def test_prepared_data_opens(stored):
    data = api.open_data(stored / "data")
    assert data.index.counts == {"MSA": 10, "PD": 10}
    assert [scan.diagnosis for scan in data.index.others] == ["HC"] * 10
    scan = data.index.labelled[0]
    assert "age" in scan.covariates
    assert data.read(scan).volume.shape == data.index.preprocessing.grid.shape
    assert scan.subject in redraw(stored / "data", anonymous=False).read_text(encoding="utf-8")


@pytest.mark.parametrize("model", ["run", "adapted"])
def test_a_model_answers_as_it_did(stored, model):
    assert_answers_as_released(stored, model)


def test_a_run_that_was_stopped_after_its_folds_is_finished(stored):
    before = Study.open(stored / "run").predictions
    (stored / "run" / "metrics.json").unlink()
    shutil.rmtree(stored / "run" / "model")
    after = api.train(stored / "data", stored / "run").predictions
    np.testing.assert_allclose(after["p_MSA"], before["p_MSA"])
    assert_answers_as_released(stored, "run")
