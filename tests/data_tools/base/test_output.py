import pytest

from data_tools.base.findings import RefusalError
from data_tools.base.output import atomic, locked_folder
from data_tools.base.schema import Stored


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
