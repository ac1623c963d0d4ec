"""Opening and running a model in this process."""

import json
import os
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import threadpool_info

from data_tools.base.findings import RefusalError
from data_tools.base.ledger import file_sha256
from serving import predictor
from serving.backend import InvalidInputError
from serving.export.versions import GRAPH_FILE, MANIFEST_FILE
from serving.local import LocalModel
from serving.predictor import Predictor, load_predictor

FIRST_PREDICTION = """
import sys, threading, time
import numpy as np
from serving.predictor import load_predictor

predictor = load_predictor(sys.argv[1])
print("tensorflow" in sys.modules)

def speak_during_the_import():
    while "tensorflow.python" not in sys.modules:
        time.sleep(0.01)
    print("one of ours", file=sys.stderr)

threading.Thread(target=speak_during_the_import, daemon=True).start()
(answer,) = predictor.predict_volumes([np.ones(predictor.card.preprocessing.grid.shape)])
print(answer.status)
print("another of ours", file=sys.stderr)
"""


def edit_manifest(version, edit):
    manifest = json.loads((version / MANIFEST_FILE).read_bytes())
    edit(manifest)
    (version / MANIFEST_FILE).write_text(json.dumps(manifest), encoding="utf-8")


def test_tensorflow_loads_late_and_hides_only_its_own_lines(model):
    environment = {k: v for k, v in os.environ.items() if not k.startswith("TF_")}
    ended = subprocess.run(
        [sys.executable, "-c", FIRST_PREDICTION, model.run],
        capture_output=True,
        text=True,
        env=environment,
    )
    assert ended.stderr.splitlines() == ["one of ours", "another of ours"]
    assert ended.stdout.split() == ["False", "indeterminate"]


def test_scans_are_read_while_the_callers_thread_loads(generic_model, scan_files, monkeypatch):
    read, enough_read, loaders = [], threading.Event(), []
    ordered_map = predictor.ordered_map

    def counted(*arguments):
        for outcome in ordered_map(*arguments):
            read.append(outcome)
            if len(read) == 3:
                enough_read.set()
            yield outcome

    class Slow(LocalModel):
        def load(self):
            assert enough_read.wait(60)
            super().load()
            loaders.append((threading.current_thread(), len(read)))

    monkeypatch.setattr(predictor, "ordered_map", counted)
    monkeypatch.setattr(predictor, "READ_AHEAD", 3)
    answers = list(Predictor(Slow(generic_model.version)).predict(scan_files))
    assert loaders == [(threading.current_thread(), 3)]
    assert [(a.path, a.status) for a in answers] == [(str(path), "ok") for path in scan_files]


def test_threads_share_one_model_from_its_first_run(model, volumes):
    shared = LocalModel(model.version)

    def probabilities(volume):
        return shared.run("serving_default", {"volume": volume[None]})["probabilities"]

    with ThreadPoolExecutor(5) as pool:
        at_once = list(pool.map(probabilities, [*volumes] * 4))
    np.testing.assert_array_equal(at_once, [probabilities(volume) for volume in volumes] * 4)


def test_wrong_inputs_are_named(model, volumes):
    loaded = LocalModel(model.version)
    for inputs, message in [
        ({"scan": volumes}, "inputs of explain are: volume"),
        ({"volume": np.float64(volumes)}, "must be float32"),
        ({"volume": volumes[0]}, r"is \[16, 19, 14\], and must be \[batch, 16, 19, 14\]"),
        ({"volume": volumes * np.nan}, r"^The volume holds NaN.*values\.$"),
    ]:
        with pytest.raises(InvalidInputError, match=message):
            loaded.run("explain", inputs)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda graph: b"",
        lambda graph: graph[:999],
        lambda graph: graph.replace(b"Conv2D", b"Conv9D"),
    ],
    ids=["empty", "cut short", "unknown operation"],
)
def test_a_graph_that_cannot_be_loaded_is_refused(base, scan_files, spoil):
    graph = base / "1" / GRAPH_FILE
    graph.write_bytes(spoil(graph.read_bytes()))
    edit_manifest(base / "1", lambda m: m["sha256"].update({GRAPH_FILE: file_sha256(graph)}))
    threads = [library["num_threads"] for library in threadpool_info()]
    with pytest.raises(RefusalError, match="TensorFlow cannot") as caught:
        list(load_predictor(base).predict(scan_files))
    assert "\n" not in str(caught.value)
    assert [library["num_threads"] for library in threadpool_info()] == threads


def test_a_wrong_tensor_name_in_the_manifest_does_no_harm(base, volumes):
    wrong = {"volume": "absent:0"}
    edit_manifest(base / "1", lambda m: m["signatures"]["serving_default"].update(inputs=wrong))
    assert next(load_predictor(base).predict_volumes(volumes)).status == "ok"


@pytest.mark.parametrize(
    "edit",
    [
        lambda manifest: manifest["sha256"].pop(GRAPH_FILE),
        lambda manifest: manifest["sha256"].update({"../notes.txt": "0"}),
        lambda manifest: manifest["sha256"].update({"C:/notes.txt": "0"}),
    ],
)
def test_a_manifest_must_cover_the_graph_and_nothing_outside(base, edit):
    edit_manifest(base / "1", edit)
    with pytest.raises(RefusalError, match="description of this model is damaged"):
        load_predictor(base)


def test_a_model_replaced_after_opening_is_refused(base, generic_model, volumes):
    opened = load_predictor(base)
    shutil.rmtree(base / "1")
    shutil.copytree(generic_model.version, base / "1")
    with pytest.raises(RefusalError, match="replaced"):
        list(opened.predict_volumes(volumes))
