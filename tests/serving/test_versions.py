"""A version appears whole or not at all, whatever befalls the writer."""

import errno
import json
import os
import shlex
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from data_tools.base.findings import RefusalError
from serving.export.publish import publish, serving_commands
from serving.export.versions import CARD_FILE, GRAPH_FILE, list_versions, newest_version, verify
from serving.predictor import load_predictor

KILLED_PUBLISH = """
import os, sys
from pathlib import Path
from serving.export.publish import publish

base, countdown = Path(sys.argv[2]), int(sys.argv[3])

def kill_at_a_write(event, arguments):
    global countdown
    if event in ("open", "os.mkdir", "os.rename") and str(base) in str(arguments[0]):
        countdown -= 1
        if not countdown:
            os._exit(9)  # Like a kill, this tidies nothing up.

sys.addaudithook(kill_at_a_write)
publish(Path(sys.argv[1]), base)
"""


def visible(base):
    return sorted(path.name for path in base.iterdir() if path.suffix != ".lock")


def test_versions_count_up_as_numbers_and_spare_other_files(model, base):
    (base / "1").rename(base / "9")
    (base / "notes.txt").write_text("mine")
    assert publish(model.run, base) == base / "10" == newest_version(base)
    assert visible(base) == ["10", "9", "notes.txt"]


def test_exporters_at_once_each_get_a_whole_version(model, base):
    with ThreadPoolExecutor(4) as pool:
        published = list(pool.map(lambda _: publish(model.run, base), range(4)))
    assert sorted(version.name for version in published) == ["2", "3", "4", "5"]
    assert all(verify(version)[0] == model.card for version in published)


@pytest.mark.parametrize("step", [4, 12, 30])
def test_a_killed_export_leaves_no_version_and_the_next_tidies_up(model, base, step):
    ended = subprocess.run([sys.executable, "-c", KILLED_PUBLISH, model.run, base, str(step)])
    assert ended.returncode == 9
    assert list(list_versions(base)) == [1]
    verify(publish(model.run, base))
    assert visible(base) == ["1", "2"]


def test_a_full_disk_is_named_and_leaves_nothing(model, base, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(RefusalError, match="No space left"):
        publish(model.run, base)
    assert visible(base) == ["1"]


def test_a_file_or_a_version_is_no_base(model, base):
    for wrong in (base / "1", base / "1" / GRAPH_FILE):
        with pytest.raises(RefusalError, match="folder that holds versions"):
            publish(model.run, wrong)


def test_a_newer_format_is_refused_by_name(base, tmp_path):
    (base / "1" / CARD_FILE).write_text(json.dumps({"format_version": 99, "novelty": 1}))
    for use in (load_predictor, lambda folder: publish(folder, tmp_path / "other")):
        with pytest.raises(RefusalError, match="format version 99"):
            use(base)


def test_a_model_of_format_1_still_answers(tmp_path):
    """Never remake this fixture. Its logits are the means of the left and the right half."""
    version = publish(Path(__file__).with_name("format_1"), tmp_path)
    volume = np.ones((4, 5, 3))
    volume[2:] = 3
    (answer,) = load_predictor(version).predict_volumes([volume], explain=True)
    assert answer.predicted == "right"
    assert answer.probabilities["right"] == pytest.approx(1 / (1 + np.exp(0.5 - 1.5)))
    assert answer.attribution.sum() == pytest.approx(1.0)


def test_one_flipped_bit_is_refused(base):
    graph = bytearray((base / "1" / GRAPH_FILE).read_bytes())
    graph[len(graph) // 2] ^= 1
    (base / "1" / GRAPH_FILE).write_bytes(graph)
    with pytest.raises(RefusalError, match=r"saved_model\.pb.*damaged"):
        load_predictor(base)


def test_a_missing_model_is_named(tmp_path):
    for folder, message in ((tmp_path, "No model is here"), (tmp_path / "x", "no such folder")):
        with pytest.raises(RefusalError, match=message):
            load_predictor(folder)


def test_a_run_base_or_version_opens_anywhere(model, volumes, tmp_path):
    patterns = "[new]" if sys.platform == "win32" else "[new]*?"
    run = shutil.copytree(model.run, tmp_path / f"Müller's 脳 {patterns} run")
    renamed = shutil.copytree(model.version, tmp_path / "final model")
    answers = [
        next(load_predictor(str(folder)).predict_volumes(volumes[:1])).probabilities
        for folder in (model.run, run, run / "model", run / "model" / "1", renamed)
    ]
    assert all(answer == answers[0] for answer in answers)


@pytest.mark.skipif(sys.platform == "win32", reason="the commands are read as a POSIX shell would")
def test_commands_keep_a_path_as_one_word(tmp_path):
    base = tmp_path / "it's $(here), a:b"
    embedded, stock = map(shlex.split, serving_commands(base).values())
    assert embedded == ["dpnn", "serve", str(base)]
    assert f'type=bind,"source={base}",target=/models/dpnn,readonly' in stock
    assert stock[stock.index("-p") + 1].startswith("127.0.0.1:")
    assert "--init" in stock
    assert stock[stock.index("--entrypoint") + 1] == "tensorflow_model_server"
