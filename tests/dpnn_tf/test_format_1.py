"""format_1/ holds tiny prepared data and a run as release 0.1.0 wrote them. Never regenerate it."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

from data_tools.base.findings import RefusalError
from data_tools.records.index import PreparedData
from dpnn_tf import api
from dpnn_tf.reports.redraw import redraw
from dpnn_tf.study.results import Study


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(Path(__file__).with_name("format_1"), tmp_path / "moved")


def probability_of_left(stored):
    data = PreparedData.open(stored / "data")
    volume = data.read(data.index.labelled[0]).volume
    (answer,) = api.load_model(stored / "run").predictor.predict_volumes([volume])
    return answer.probabilities["left"]


def test_prepared_data_opens(stored):
    data = PreparedData.open(stored / "data")
    scan = data.index.labelled[0]
    assert (scan.subject, scan.diagnosis, data.index.counts["right"]) == ("000", "left", 6)
    assert data.read(scan).volume[0, 4, 3] == pytest.approx(1.8730469)
    assert data.read(scan).target[4, 3, 0] == pytest.approx(3.420274)
    assert "011" in redraw(stored / "data", anonymous=False).read_text(encoding="utf-8")


def test_a_run_opens_and_predicts(stored):
    study = Study.open(stored / "run")
    assert (study.metrics.accuracy, round(study.predictions["p_left"][0], 3)) == (1, 0.939)
    assert "100.0" in redraw(stored / "run", anonymous=False).read_text(encoding="utf-8")
    assert probability_of_left(stored) == pytest.approx(0.94868, abs=1e-5)


def test_a_run_that_was_stopped_after_its_folds_is_finished(stored):
    before = Study.open(stored / "run").predictions
    (stored / "run" / "metrics.json").unlink()
    shutil.rmtree(stored / "run" / "model")
    after = api.train(stored / "data", stored / "run").predictions
    pd.testing.assert_frame_equal(after.drop(columns="message"), before.drop(columns="message"))
    assert probability_of_left(stored) == pytest.approx(0.94868, abs=1e-5)


@pytest.mark.parametrize("name", ["data/index.json", "run/study.json"])
def test_a_newer_format_is_refused_by_name(stored, name):
    (stored / name).write_text('{"format_version": 99}')
    with pytest.raises(RefusalError, match="has format version 99"):
        api.train(stored / "data", stored / "run")
