from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from data_tools.records.index import PreparedData
from dpnn_tf.config import load_config
from dpnn_tf.reports.redraw import redraw
from dpnn_tf.study.evaluation import _explain
from dpnn_tf.study.maps import MapCollector, StudyMaps
from dpnn_tf.study.model_card import model_card
from dpnn_tf.study.predictions import as_arrays, not_refused, read_predictions
from dpnn_tf.study.results import Study
from serving.export.threshold import Threshold
from serving.predictor import Prediction
from tests.dpnn_tf.reports.saved_studies import GRID, saved_study

CLASSES = ("a", "b")


@pytest.mark.parametrize("of_means", ["refused", "b"])
def test_a_mean_that_is_not_given_its_class_gets_no_attribution(tmp_path, of_means):
    def predict_volumes(volumes, explain):
        (volume,) = volumes
        is_mean = volume.max() < 1
        if is_mean and of_means == "refused":
            return [Prediction("", "refused", "It is too faint.")]
        maps = {"projection": volume.max(axis=0)[..., None], "attribution": volume}
        return [Prediction("", "ok", "", of_means if is_mean else "a", **maps)]

    folder = saved_study(tmp_path, classes=CLASSES, kind="evaluation")
    probabilities, labels = as_arrays(not_refused(read_predictions(folder)), CLASSES)
    collector = MapCollector()
    for row, label in enumerate(labels):
        lesion = np.zeros(GRID.shape, np.float32)
        lesion.flat[row] = 1
        collector.add(row, label, probabilities[row], lesion)
    model = SimpleNamespace(predict_volumes=predict_volumes, card=SimpleNamespace(classes=CLASSES))
    maps = collector.maps(partial(_explain, model))
    assert "attribution" not in maps.classes[0]
    assert len(maps.mistakes) == 12
    maps.save(folder)
    assert "did not take the mean" in redraw(folder, anonymous=False).read_text("utf-8")


def test_the_methods_own_up_to_a_search_for_exact_copies_only(tmp_path):
    folder = saved_study(tmp_path, kind="evaluation", overlap_checked=True, exact_copies_only=True)
    page = redraw(folder, anonymous=False).read_text("utf-8")
    assert "The attribution of the mean of each class" in page
    assert "exact copies only" in (folder / "manuscript" / "methods.md").read_text("utf-8")


def test_a_card_has_no_projection_of_fewer_than_five_people(tmp_path):
    index = PreparedData.open(Path(__file__).parents[1] / "format_1" / "data").index
    common, rare = index.classes
    scans = [
        index.labelled[0].model_copy(update={"subject": f"person {number}", "diagnosis": name})
        for number, name in [*enumerate([common] * 5 + [rare] * 4), (8, rare)]
    ]
    metrics = Study.open(saved_study(tmp_path, classes=index.classes)).metrics
    assert len(StudyMaps.load(tmp_path).classes) == 2
    data = SimpleNamespace(index=index.model_copy(update={"labelled": tuple(scans)}))
    method = SimpleNamespace(data=data, folder=tmp_path, equal_prior=True, config=load_config())
    card = model_card(method, 2, SimpleNamespace(threshold=Threshold(0.8, 0.05)), metrics)
    assert list(card.typical_projections) == [common]
