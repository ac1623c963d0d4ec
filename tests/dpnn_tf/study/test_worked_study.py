import re
import shlex
import shutil
from pathlib import Path

import pandas as pd
from typer.testing import CliRunner

from data_tools.simulator import simulate
from dpnn_tf.cli import app

MANUAL = (Path(__file__).parents[3] / "docs" / "study.md").read_text(encoding="utf-8")


def test_the_manuals_study_runs_from_a_sheet_to_an_outside_validation(
    cohort, prepared, run, tmp_path, monkeypatch
):
    """With a quick config, and with the network already trained."""
    monkeypatch.chdir(tmp_path)
    made = {"COHORT": cohort, "DATA": prepared, "RUN": run, "COMPARISON/default": run}
    for name, source in made.items():
        shutil.copytree(source, name)
    simulate(Path("OTHER"), {"PD": 5, "MSA": 5, "HC": 2}, seed=9, voxel_mm=4.0)
    quick = ["--config", str(prepared / "config.yaml"), "--unlabelled", "COHORT/unlabelled"]
    for line in re.findall(r"^dpnn (.*)", MANUAL, re.M):
        arguments = shlex.split(line) + (quick if line.startswith("prepare") else [])
        done = CliRunner().invoke(app, arguments, catch_exceptions=False)
        assert done.exit_code == 0, done.output
        assert "confounded" not in done.output

    for folder in ("RUN", "COMPARISON", "EVALUATION", "COMPARED-OUTSIDE"):
        files = {file.name: file.read_bytes() for file in Path(folder, "manuscript").iterdir()}
        assert {"methods.md", "figure-roc.svg", "map-1-MSA-mean.nii.gz"} <= set(files)
        assert b"Age, years" in files["table-participants.csv"]
        assert not any(b"sim3-" in text or b"sim9-" in text for text in files.values())
    assert "60 to under 70 years" in Path("RUN/manuscript/table-subgroups.csv").read_text("utf-8")
    assert "was within 10%" in Path("RUN/manuscript/methods.md").read_text("utf-8")
    flow = pd.read_csv("EVALUATION/manuscript/table-flow.csv")
    assert flow["Scans"].tolist() == [12, 2, 10]
    alone, compared = (f"{f}/predictions.csv" for f in ("EVALUATION", "COMPARED-OUTSIDE/default"))
    pd.testing.assert_series_equal(pd.read_csv(alone)["p_PD"], pd.read_csv(compared)["p_PD"])
