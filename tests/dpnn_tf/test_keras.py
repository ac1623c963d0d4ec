"""The networks and the data, as a Keras user meets them."""

import keras
import numpy as np
import pytest

from data_tools.base.findings import RefusalError
from data_tools.scan.grid import Grid
from data_tools.scan.settings import Preprocessing
from dpnn_tf import api
from dpnn_tf.config import load_config
from dpnn_tf.study.results import Study
from tests.dpnn_tf.networks import build_network

GRID = Grid(shape=(9, 12, 8), voxel_mm=8, origin_mm=(0, 0, 0))


@pytest.mark.parametrize("recipe", ["default", "paper", "resnet3d"])
def test_fit_freeze_save_and_load(recipe, tmp_path):
    preprocessing = Preprocessing(modality="generic", grid=GRID, intensity="none")
    settings = load_config(recipe, ["network.width=2"]).network
    model = build_network(settings, preprocessing, classes=2).classifier(temperature=2.0)
    volumes, labels = np.random.default_rng(0).random((7, *GRID.shape), "f4"), np.arange(7) % 2
    frozen, trained = model.get_layer("compression"), model.get_layer("classification")
    frozen.trainable = False
    before = frozen.get_weights(), trained.get_weights()
    model.compile("adam", "sparse_categorical_crossentropy")
    model.fit(volumes, labels, batch_size=4, verbose=0)
    np.testing.assert_equal(frozen.get_weights(), before[0])
    assert not np.array_equal(trained.get_weights()[-2], before[1][-2])

    model.save(tmp_path / "network.keras")
    loaded = keras.models.load_model(tmp_path / "network.keras")
    np.testing.assert_array_equal(loaded(volumes), model(volumes))
    assert not loaded.get_layer("compression").trainable


def test_a_folds_network_gives_its_predictions_from_the_dataset(prepared, run, tmp_path):
    data, table = api.open_data(prepared), Study.open(run).predictions
    rows = table[table["fold"] == "2"]
    dataset = data.dataset([data.index.labelled[row] for row in rows.index]).batch(8)
    labels = np.concatenate([batch for _, batch in dataset])
    assert [data.index.classes[label] for label in labels] == list(rows["diagnosis"])
    assert len(data.dataset()) == len(table)

    api.load_network(run, fold=2).save(tmp_path / "network.keras")
    model = keras.models.load_model(tmp_path / "network.keras")
    np.testing.assert_allclose(model.predict(dataset, verbose=0), rows.filter(like="p_"), atol=1e-4)
    model.compile("adam", "sparse_categorical_crossentropy")
    assert np.isfinite(model.fit(dataset, verbose=0).history["loss"]).all()
    with pytest.raises(RefusalError, match="no finished fold 4"):
        api.load_network(run, fold=4)
