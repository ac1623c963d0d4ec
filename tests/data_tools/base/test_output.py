import shutil
import subprocess
import sys

import pandas as pd
import pytest

from data_tools.base.findings import RefusalError
from data_tools.base.output import atomic, locked_folder, stop_if_changed, write_text
from data_tools.base.schema import Stored
from data_tools.base.tables import write_table


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    (file := tmp_path / "result.csv").write_text("old")
    with pytest.raises(OSError, match="full"), atomic(file) as partial:
        partial.write_text("ne")
        raise OSError("full")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"result.csv": "old"}


def test_a_folder_takes_one_writer_and_one_command(tmp_path):
    (tmp_path / "notes.txt").write_text("the user's")
    with locked_folder(tmp_path, "prepare", ["index.json"]):
        (tmp_path / "index.json").write_text("ours")
        with (
            pytest.raises(RefusalError, match="Another dpnn"),
            locked_folder(tmp_path, "prepare", []),
        ):
            pass
    with pytest.raises(RefusalError, match="`dpnn prepare`"), locked_folder(tmp_path, "train", []):
        pass
    with locked_folder(tmp_path, "prepare", ["index.json"]):
        assert (tmp_path / "notes.txt").read_text() == "the user's"


class Thing(Stored):
    KIND = "thing"


@pytest.mark.parametrize(
    ("text", "message"),
    [('{"format_version": 2, "new": 1}', "format version 2"), ('{"format_ver', "damaged")],
)
def test_a_newer_or_damaged_document_is_refused_by_name(text, message):
    with pytest.raises(RefusalError, match=message):
        Thing.parse(text, "file")


def simulate_like(folder, text="ours"):
    """Deletes what it wrote before, and writes its scan without `atomic`."""
    with locked_folder(folder, "simulate", ["labels.csv", "scans"]):
        (folder / "labels.csv").unlink(missing_ok=True)
        (folder / "scans").mkdir(exist_ok=True)
        (folder / "scans" / "1.nii").write_text(text)
        write_text(folder / "labels.csv", text)


@pytest.mark.parametrize("name", ["labels.csv", "scans/1.nii"])
@pytest.mark.parametrize("copied", [False, True])
def test_a_changed_document_stops_the_command_until_it_is_moved(tmp_path, name, copied):
    folder = tmp_path / "made"
    simulate_like(folder)
    if copied:
        folder = shutil.copytree(folder, tmp_path / "copy", copy_function=shutil.copyfile)
    simulate_like(folder, "ours again")
    (folder / name).write_text("with notes")
    for _ in range(2):
        with pytest.raises(RefusalError, match="was changed after dpnn wrote it"):
            simulate_like(folder)
    assert (folder / name).rename(folder / "mine").read_text() == "with notes"
    simulate_like(folder)
    assert not (folder / "replaced").exists()


def test_a_users_own_file_among_ours_may_change(tmp_path):
    simulate_like(tmp_path)
    for text in ("notes", "more notes"):
        (tmp_path / "scans" / "notes.txt").write_text(text)
        simulate_like(tmp_path)
    assert (tmp_path / "scans" / "notes.txt").read_text() == "more notes"


def test_a_page_is_redrawn_without_the_lock_unless_it_was_changed(tmp_path):
    simulate_like(tmp_path)
    for text in ("first", "second"):
        write_text(tmp_path / "report.html", text)
    (tmp_path / "report.html").write_text("annotated")
    simulate_like(tmp_path)
    with pytest.raises(RefusalError, match="was changed"):
        write_text(tmp_path / "report.html", "third")
    assert (tmp_path / "report.html").read_text() == "annotated"


def test_a_folder_without_a_ledger_keeps_copies_of_just_what_is_replaced(tmp_path):
    for name, text in {".dpnn": "simulate", "labels.csv": "edited", "report.html": "old"}.items():
        (tmp_path / name).write_text(text)
    with locked_folder(tmp_path, "simulate", ["labels.csv", "report.html"]):
        pass
    assert not (tmp_path / "replaced").exists()
    simulate_like(tmp_path)
    write_text(tmp_path / "report.html", "new")
    assert {copy.read_text() for copy in (tmp_path / "replaced").iterdir()} == {"edited", "old"}


def test_what_a_killed_run_left_is_not_taken_for_a_change(tmp_path):
    simulate_like(tmp_path)
    script = """
import os, sys, pathlib
from data_tools.base.output import locked_folder, write_text
folder = pathlib.Path(sys.argv[1])
with locked_folder(folder, "simulate", ["labels.csv", "scans"]):
    write_text(folder / "labels.csv", "newer")
    (folder / "scans" / "1.nii").write_text("ha")
    os._exit(9)
"""
    assert subprocess.run([sys.executable, "-c", script, tmp_path]).returncode == 9
    simulate_like(tmp_path)
    assert (tmp_path / "scans" / "1.nii").read_text() == "ours"


def test_untouched_documents_are_not_hashed_again(tmp_path, monkeypatch):
    simulate_like(tmp_path, "large " * 20_000)
    monkeypatch.setattr("hashlib.file_digest", lambda *_: pytest.fail("hashed"))
    with locked_folder(tmp_path, "simulate", ["labels.csv", "scans"]):
        pass


def test_a_table_in_any_folder_is_replaced_only_while_it_is_ours(tmp_path):
    table = tmp_path / "answers.csv"
    for value in (1, 2):
        write_table(pd.DataFrame({"p": [value]}), table, guarded=True)
    table.write_text("p\n2 (ask again)\n")
    with pytest.raises(RefusalError, match="was changed"):
        stop_if_changed(table)
