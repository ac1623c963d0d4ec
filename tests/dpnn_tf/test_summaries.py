import re
import sys
from types import SimpleNamespace

import pandas as pd
import pytest

from dpnn_tf import api
from dpnn_tf.cli import main
from dpnn_tf.cli.summaries import show_predictions, show_study
from dpnn_tf.study.results import Study
from serving.export.decision import GATES
from serving.export.threshold import Threshold
from tests.dpnn_tf.reports.answers import CARD
from tests.dpnn_tf.reports.saved_studies import saved_study


def test_only_an_answered_scan_looks_diagnosed(capsys):
    unsure = [Threshold(confidence, 0.05).reason for confidence in (0.9, 1)]
    unfamiliar = [reason for gate in GATES.values() for reason in gate.REASONS]
    table = pd.DataFrame({"message": ["", *unsure, *unfamiliar]})
    table = table.assign(path="scan.nii", status="indeterminate", predicted="MSA", p_a=0.87)
    table.loc[0, "status"] = "ok"
    show_predictions(table, SimpleNamespace(answer_in_words=lambda name: f"If so: {name}"))
    shown = [line for line in capsys.readouterr().out.splitlines() if "scan.nii " in line]
    assert ["If so: MSA" in line for line in shown] == [True] + [False] * (len(table) - 1)
    assert sum("MSA" in line for line in shown) == 1
    assert ["87.0%" in line for line in shown] == [True] * 3 + [False] * len(unfamiliar)


def test_a_narrow_terminal_breaks_no_interval(tmp_path, capsys, monkeypatch):
    study = Study.open(saved_study(tmp_path, classes=("MSA", "PD", "PSP"), scans=60))
    show_study(study)
    wide = capsys.readouterr().out
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("COLUMNS", "60")
    show_study(study)
    narrow = capsys.readouterr().out
    intervals = [
        sorted(re.findall(r"\([\d.]+\N{EN DASH}[\d.]+\)", text)) for text in (wide, narrow)
    ]
    assert narrow != wide
    assert intervals[0] == intervals[1] != []


@pytest.mark.parametrize(
    ("is_terminal", "wording"), [(True, "most like PD"), (False, "most like the predicted class")]
)
def test_predict_says_once_that_an_answer_is_conditional(is_terminal, wording, capsys, monkeypatch):
    row = {"path": "a.nii", "status": "ok", "predicted": "PD", "p_PD": 0.9, "message": ""}
    model = SimpleNamespace(
        card=CARD.model_copy(update={"classes": ("PD", "MSA", "PSP")}),
        predict=lambda *_, **__: pd.DataFrame([row]),
    )
    monkeypatch.setattr(api, "load_model", lambda *_, **__: model)
    monkeypatch.setattr("dpnn_tf.cli.model_commands.tune_process_for_prediction", lambda: None)
    monkeypatch.setattr(sys.stdout, "isatty", lambda: is_terminal)
    monkeypatch.setenv("COLUMNS", "120")
    with pytest.raises(SystemExit, match="0"):
        main(["predict", "model", "a.nii"])
    said = "".join(capsys.readouterr())
    assert f"If this is PD, MSA or PSP: {wording}" in said
    assert said.count("If this is") == 1
