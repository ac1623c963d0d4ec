"""Two local workers. They listen on every interface, so they get a network with only loopback."""

import json
import os
import shlex
import shutil
import subprocess
import sys

import numpy as np
import pytest

from data_tools.base.findings import RefusalError
from dpnn_tf import api
from dpnn_tf.study.results import Study
from dpnn_tf.training.cluster import is_assisting_worker

QUICK = ["study.folds=2", "study.inner_folds=2", "finetuning.max_epochs=2"]
QUICK += ["pretraining.max_epochs=1", "pretraining.least_batches=10"]
ISOLATED = ["unshare", "--map-root-user", "--net", "sh", "-c"]


def worker_command(index, data, out):
    cluster = {"worker": ["127.0.0.1:23451", "127.0.0.1:23452"]}
    config = json.dumps({"cluster": cluster, "task": {"type": "worker", "index": index}})
    train = [sys.executable, "-m", "dpnn_tf.train", str(data), "--out", str(out)]
    return shlex.join(["env", f"TF_CONFIG={config}", "timeout", "200", *train])


def test_two_workers_match_one_and_only_the_chief_writes(blobs, tmp_path):
    if not shutil.which("unshare") or subprocess.run([*ISOLATED, "ip link set lo up"]).returncode:
        pytest.skip("no network namespace can be made here")
    data = api.prepare(blobs(), tmp_path / "data", config="generic", overrides=QUICK).folder
    chief, other = (worker_command(n, data, tmp_path / f"worker-{n}") for n in (0, 1))
    environment = {k: v for k, v in os.environ.items() if not k.lower().endswith("_proxy")}
    script = f"ip link set lo up; {other} & {chief} && wait $!"
    subprocess.run([*ISOLATED, script], check=True, env=environment)

    two, one = Study.open(tmp_path / "worker-0"), api.train(data, tmp_path / "alone")
    np.testing.assert_allclose(two.predictions["p_left"], one.predictions["p_left"], atol=1e-3)
    assert not (tmp_path / "worker-1").exists()
    assert api.load_model(two.folder).card.classes == ("left", "right")


@pytest.mark.parametrize(
    ("cluster", "task", "assists"),
    [
        ({"worker": ["a:1", "b:1"]}, {"type": "worker", "index": 0}, False),
        ({"worker": ["a:1", "b:1"]}, {"type": "worker", "index": "1"}, True),
        ({"chief": ["a:1"], "worker": ["b:1"]}, {"type": "worker", "index": 0}, True),
        ({"chief": ["a:1"], "worker": ["b:1"]}, {"type": "chief"}, False),
    ],
)
def test_the_chief_is_the_first_worker_unless_one_is_named(cluster, task, assists, monkeypatch):
    monkeypatch.setenv("TF_CONFIG", json.dumps({"cluster": cluster, "task": task}))
    assert is_assisting_worker() == assists


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{'cluster': 1}", "Invalid JSON"),
        ('{"cluster": {"worker": ["a:1"]}}', "task: Field required"),
        ('{"cluster": {"worker": ["a:1"]}, "task": {"type": "worker", "index": 1}}', "no worker 1"),
    ],
)
def test_a_mistake_in_tf_config_is_named(text, message, monkeypatch):
    monkeypatch.setenv("TF_CONFIG", text)
    with pytest.raises(RefusalError, match=message):
        is_assisting_worker()
