"""The loop, driving a one-weight model whose best epoch is known."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from data_tools.base.findings import RefusalError
from data_tools.base.progress import SILENT
from dpnn_tf.config import Schedule
from dpnn_tf.training import loop
from dpnn_tf.training.checkpoints import Checkpoint
from dpnn_tf.training.stages import Batch, Stage


class Line(Stage):
    """Pulls its weight, from 0 and by about 0.1 a step, towards the number that a "scan" is."""

    def __init__(self, **schedule):
        dense = keras.layers.Dense(1, use_bias=False, kernel_initializer="zeros")
        self.model = keras.Sequential([keras.Input((1,)), dense], name="line")
        super().__init__(tf.distribute.get_strategy(), Schedule(**schedule), {self.model: 0.1})

    def measure(self, batch, training):
        return {"loss": tf.square(self.model(batch.inputs)[:, 0] - batch.wanted)}

    @property
    def weight(self):
        return self.model.get_weights()[0].item()


def load(numbers):
    return Batch(
        tf.ones((len(numbers), 1)), tf.constant(numbers, tf.float32), tf.ones(len(numbers))
    )


def fit(stage, file, training, validation=(), on_epoch=lambda *_: None, load=load):
    checkpoint = Checkpoint(file, writable=True)
    loop.fit(stage, loop.Job("job", load, training, validation, [0]), checkpoint, on_epoch, SILENT)
    return checkpoint.history


def test_it_stops_after_its_patience_and_restores_the_best_epoch(tmp_path):
    stage = Line(max_epochs=50, patience=4)
    history = fit(stage, tmp_path / "c.npz", training=[100.0], validation=[0.3])
    assert len(history) == 3 + 4
    assert stage.weight == pytest.approx(0.3, abs=1e-3)


def test_every_scan_is_in_every_epoch_and_every_batch_is_full(tmp_path):
    batches = []
    stage = Line(max_epochs=2, patience=None, batch_size=4)
    fit(stage, tmp_path / "c.npz", range(10), load=lambda b: batches.append(b) or load(b))
    first, second = np.reshape(batches, (2, 12))
    assert set(first) == set(second) == set(range(10))
    assert list(first) != list(second)


def test_padding_does_not_count_in_evaluation():
    stage = Line(max_epochs=1, patience=None, batch_size=4)
    assert list(loop.evaluate(stage, load, [1, 2, 3, 4, 5])["loss"]) == [1, 4, 9, 16, 25]


def test_a_resumed_run_ends_as_an_uninterrupted_one(tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "CHECKPOINT_INTERVAL_S", 0)
    schedule = {"max_epochs": 8, "patience": 8, "batch_size": 3, "cosine_decay": True}
    data = {"training": [0.1, 0.9, 0.5, -0.3, 2.0], "validation": [0.1]}
    whole, resumed, epochs = Line(**schedule), Line(**schedule), []

    def interrupt(epoch, _):
        if epoch == 5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fit(Line(**schedule), tmp_path / "b.npz", **data, on_epoch=interrupt)
    history = fit(resumed, tmp_path / "b.npz", **data, on_epoch=lambda e, _: epochs.append(e))
    assert history == fit(whole, tmp_path / "a.npz", **data)
    assert (resumed.weight, epochs) == (whole.weight, [5, 6, 7])


def test_a_damaged_checkpoint_is_named(tmp_path):
    file = tmp_path / "c.npz"
    fit(Line(max_epochs=1, patience=None), file, [1.0])
    file.write_bytes(file.read_bytes()[:-40])
    with pytest.raises(RefusalError, match=r"c\.npz: This file is damaged"):
        fit(Line(max_epochs=1, patience=None), file, [1.0])


def test_a_nan_loss_stops_the_run_and_saves_nothing(tmp_path):
    with pytest.raises(RefusalError, match="NaN or infinite in epoch 1"):
        fit(Line(max_epochs=3, patience=None), tmp_path / "c.npz", [np.nan])
    assert not list(tmp_path.iterdir())
