"""The commands as a shell runs them."""

import io
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

DPNN = Path(sys.executable).with_name("dpnn")


def dpnn(*arguments, cwd=None):
    done = subprocess.run([DPNN, *map(str, arguments)], capture_output=True, text=True, cwd=cwd)
    assert "Traceback" not in done.stderr
    return done


@pytest.mark.parametrize(
    "arguments",
    [["--help"], *([name, "x", "--out=y", "--set=study.sed=1"] for name in ("prepare", "train"))],
)
def test_help_and_config_errors_load_no_heavy_library(arguments):
    code = f"import sys, dpnn_tf.cli as c\ntry: c.main({arguments})\nfinally: print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert "typer" in loaded.split()
    assert not {"tensorflow", "pandas", "scipy", "nibabel"} & set(loaded.split())


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("train", 2, "Missing argument"),
        ("simulate --out o --counts PD=x", 2, "--counts"),
        ("predict m s.nii --orientation LLL", 2, "--orientation"),
        ("predict m s.nii --out a.xlsx", 2, "name it .csv"),
        ("predict m patients.xlsx", 2, "dpnn evaluate"),
        ("simulate --out o --counts ALS=3", 1, "no disease called ALS"),
        ("prepare missing.csv --out o", 1, "missing.csv"),
        ("train nowhere --out o", 1, "No prepared data is here"),
        ("train nowhere --out o --set study.sed=1", 1, "Did you mean study.seed?"),
        ("predict nowhere s.nii", 1, "no such folder"),
        ("report nowhere", 1, "nowhere"),
    ],
)
def test_a_mistake_gets_its_exit_status_and_cause(arguments, status, message, tmp_path):
    done = dpnn(*arguments.split(), cwd=tmp_path)
    assert (done.returncode, message in done.stderr) == (status, True), done.stderr


def test_predict_keeps_the_order_and_goes_on_past_a_refused_scan(cohort, run, tmp_path):
    shutil.copy(cohort / "scans" / "sim3-0001.nii.gz", tmp_path / "=1+1.nii.gz")
    done = dpnn("predict", run, "missing.nii", "=1+1.nii.gz", cwd=tmp_path)
    table = pd.read_csv(io.StringIO(done.stdout))
    assert list(table) == ["path", "status", "predicted", "p_MSA", "p_PD", "p_PSP", "message"]
    assert list(table["path"]) == ["missing.nii", "'=1+1.nii.gz"]
    assert list(table["status"] == "refused") == list(table["predicted"].isna()) == [True, False]
    assert done.returncode == 1
    assert "simulated data" in done.stderr


def test_predict_replaces_its_own_table_but_no_other_file(cohort, run, tmp_path):
    scan, sheet = cohort / "scans" / "sim3-0001.nii.gz", tmp_path / "labels.csv"
    shutil.copy(cohort / "labels.csv", sheet)
    assert dpnn("predict", run, scan, "--out", sheet).returncode == 1
    assert sheet.read_bytes() == (cohort / "labels.csv").read_bytes()
    for _ in range(2):
        assert dpnn("predict", run, scan, "--out", tmp_path / "new.csv").returncode == 0


def test_the_module_trains_quietly_beside_a_users_own_configs_folder(blobs, tmp_path):
    (tmp_path / "configs").mkdir()
    (tmp_path / "configs" / "generic.yaml").write_text("not: ours")
    prepared = dpnn("prepare", blobs(), "--config", "generic", "--out", "data", cwd=tmp_path)
    assert "40 labelled scans (left 20, right 20)" in prepared.stdout
    quick = ["study.folds=2", "finetuning.max_epochs=2", "pretraining.max_epochs=1"]
    command = [sys.executable, "-m", "dpnn_tf.train", "data", "--out", "run", "--config", "bl1"]
    command += [f"--set={override}" for override in quick]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, check=True)
    assert all(heading in done.stdout for heading in ("TPR", "TNR", "PPV", "NPV", "/20"))
    assert done.stderr.startswith("Training the bl1 recipe on ")
    assert not any(noise in done.stderr for noise in ("WARNING", "Warning", ".cc:", ".h:"))


def test_the_demo_beats_chance_says_that_it_is_simulated_and_ends_with_the_app(tmp_path):
    done = dpnn("demo", "--out", tmp_path)
    assert done.returncode == 0
    assert json.loads((tmp_path / "run" / "metrics.json").read_text())["balanced_accuracy"] > 0.7
    assert "The data is simulated" in done.stdout
    *listed, _, command = done.stdout.splitlines()[-7:]
    assert command.endswith(f"dpnn app {(tmp_path / 'run').resolve()}")
    pages = [Path(line.strip()) for line in listed]
    assert all(page.suffix == ".html" and page.exists() for page in pages)
