"""The manual's commands, keys and links are those of the product."""

import os
import re
import shlex
import shutil
from pathlib import Path

import pytest
import typer

from dpnn_tf.cli import app
from dpnn_tf.config import flatten, load_config

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
TEXTS = {page: page.read_text(encoding="utf-8") for page in PAGES}
COMMANDS_PAGE = TEXTS[ROOT / "docs" / "commands.md"]
COMMANDS = {line for text in TEXTS.values() for line in re.findall(r"^dpnn \w.*", text, re.M)}


def block(language):
    return re.search(rf"```{language}\n(.*?)```", COMMANDS_PAGE, re.S)[1]


@pytest.mark.parametrize("line", sorted(COMMANDS))
def test_each_command_parses(line):
    _, name, *arguments = shlex.split(line.replace("$SLURM_ARRAY_TASK_ID", "1"), comments=True)
    given = typer.main.get_command(app).commands[name].make_context(name, arguments).params
    assert load_config(given.get("config") or "default", given.get("overrides") or ()).name


def test_every_config_key_is_documented():
    manual = "".join(TEXTS.values())
    for key in flatten(load_config().model_dump()):
        assert f"{key.rpartition('.')[2]}`" in manual, key


def test_the_example_config_loads(tmp_path):
    (tmp_path / "example.yaml").write_text(block("yaml"))
    config = load_config(tmp_path / "example.yaml")
    assert (config.network.kind, config.finetuning.balance_classes) == ("paper", True)


def test_the_python_example_runs(cohort, prepared, run, tmp_path, monkeypatch):
    """From a run that is already finished, to save the time of training."""
    from dpnn_tf import api

    monkeypatch.chdir(tmp_path)
    for source, name in ((cohort, "COHORT"), (prepared, "DATA"), (run, "RUN")):
        shutil.copytree(source, name)
    prepare = api.prepare
    monkeypatch.setattr(
        api, "prepare", lambda *a, **k: prepare(*a, **k, config=run / "config.yaml")
    )
    exec(block("python").replace("SCAN", "COHORT/scans/sim3-0001.nii.gz"))
    assert Path("attribution.nii.gz").stat().st_size > 1000
    exec(re.findall(r"```python\n(.*?)```", COMMANDS_PAGE, re.S)[1])
    assert Path("network.keras").exists()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", TEXTS[page]):
        linked = Path(os.path.normpath(page.parent / target)) if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", TEXTS[linked], re.M)
            assert anchor in [re.sub(r"[^\w-]", "", h.lower().replace(" ", "-")) for h in headings]
