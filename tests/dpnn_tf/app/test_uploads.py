"""Storing, unpacking and deleting what is uploaded, with a stand-in for the model."""

import io
import tempfile
import threading
from concurrent.futures import wait
from contextlib import closing, suppress
from pathlib import Path
from types import SimpleNamespace
from zipfile import ZIP_DEFLATED, ZipFile

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from data_tools.base.findings import RefusalError, refusal
from dpnn_tf.app import uploads, worklist
from dpnn_tf.app.unpacking import scans_in_upload
from dpnn_tf.app.uploads import Upload, new_file
from tests.dpnn_tf.reports.answers import CARD, answer


def zipped(members):
    buffer = io.BytesIO()
    with ZipFile(buffer, "w", ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def fill(upload, files):
    for name, content in files.items():
        with new_file(upload.folder, name) as file:
            file.write(content)
    return upload


def found_in(files, folder):
    upload = fill(Upload(folder), files)
    scans = scans_in_upload(upload.folder)
    return {upload.name_of(scan): str(error or "") for scan, error in scans.items()}


@settings(max_examples=100)
@given(st.lists(st.sampled_from([*'/\\.: a<\0"', "..", "C:", "CON", "é"]), max_size=8).map("".join))
@example("a/../../b")
def test_a_name_stays_inside_its_folder_and_comes_back_as_given(name):
    with tempfile.TemporaryDirectory() as parent:
        upload = Upload(Path(parent))
        with suppress(RefusalError):
            fill(upload, {name: b""})
        for file in filter(Path.is_file, Path(parent).rglob("*")):
            parts = [part for part in name.replace("\\", "/").split("/") if part not in ("", ".")]
            assert upload.name_of(file) == "/".join(parts)
            assert not set('<:"\0') & set(file.name)
            assert file.name != "CON" and not file.name.endswith((".", " "))


@pytest.mark.parametrize("name", ["../x.nii", "a/../../x.nii", "..\\x.nii", "/x.nii", "C:\\x.nii"])
def test_a_zip_that_names_a_path_outside_is_refused_alone(name, tmp_path):
    found = found_in({"bad.zip": zipped({"1.nii": b"", name: b""}), "2.nii": b""}, tmp_path)
    assert list(found) == ["2.nii", "bad.zip"]
    assert "outside its own folder" in found["bad.zip"]
    assert [file.name for file in tmp_path.rglob("*.nii")] == ["2.nii"]


def test_zips_share_one_limit_on_what_they_unpack_to(tmp_path, monkeypatch):
    monkeypatch.setattr(uploads, "MAX_BYTES", 150_000)
    large = zipped({"1.nii": bytes(100_000)})
    found = found_in({"a.zip": large, "b.zip": large}, tmp_path)
    assert found["a.zip/1.nii"] == ""
    assert "more than the limit" in found["b.zip"]
    with pytest.raises(RefusalError, match="more than the limit"):
        Upload(tmp_path).count(size=150_001)


def test_a_zip_in_a_zip_is_opened_and_a_discs_viewer_is_not(tmp_path):
    inner = {"p1.zip": zipped({"pet\\1.nii": b""}), "viewer.zip": zipped({"setup.exe": b""})}
    assert found_in({"all.zip": zipped(inner)}, tmp_path) == {"all.zip/p1.zip/pet/1.nii": ""}


@pytest.mark.parametrize(
    ("files", "empty"),
    [
        ({"letter.pdf": b""}, "letter.pdf"),
        ({}, "the chosen files"),
        ({"1.nii": b"", "letters.zip": zipped({"letter.pdf": b""})}, "letters.zip"),
        ({"p1/1.nii": b"", "p2/letter.pdf": b""}, "p2"),
    ],
)
def test_what_holds_no_scan_is_listed(files, empty, tmp_path):
    assert "No scan was found" in found_in(files, tmp_path)[empty]


def open_worklist(predict, folder):
    return closing(worklist.Worklist(SimpleNamespace(card=CARD, predict=predict), folder))


def test_a_failure_stops_no_other_scan_and_shows_no_path(tmp_path):
    def predict(scans, reading, explain):
        (scan,) = scans
        if scan.name == "1.nii":
            raise MemoryError(str(scan))
        if scan.name == "2.nii":
            raise refusal("grpc://model", "It is busy.", "Use --grpc_max_threads.")
        return [answer(str(scan), message=f"Look at {scan}.")]

    with open_worklist(predict, tmp_path) as work:
        upload = fill(work.begin_upload(), dict.fromkeys(["1.nii", "2.nii", "3.nii"], b""))
        entries = work.finish_upload(upload)
        wait(entry.task for entry in entries)
    said = [entry.answer.message.partition(". ")[0] for entry in entries]
    assert said == ["The app failed on this scan", "The model did not answer", "Look at 3.nii."]
    assert not upload.folder.exists()


def test_a_lone_scan_passes_a_batch_which_clearing_cancels(tmp_path):
    go_on, read = threading.Event(), []

    def predict(scans, reading, explain):
        (scan,) = scans
        read.append(scan)
        assert scan.name == "lone.nii" or go_on.wait(60)
        return [answer()]

    with open_worklist(predict, tmp_path) as work:
        batch = fill(work.begin_upload(), {f"{number}.nii": b"" for number in range(9)})
        work.finish_upload(batch)
        (lone,) = work.finish_upload(fill(work.begin_upload(), {"lone.nii": b""}))
        lone.task.result(30)
        assert work.page_of(lone).exists()
        work.clear()
        go_on.set()
    assert len(read) <= 3
    assert not work.page_of(lone).exists() and not batch.folder.exists()


def test_an_abandoned_upload_is_deleted(tmp_path):
    with open_worklist(None, tmp_path) as work:
        abandoned, arriving = work.begin_upload(), work.begin_upload()
        abandoned.last_heard -= worklist.ABANDONED_AFTER_S + 1
        work.discard_abandoned_uploads()
    assert (abandoned.folder.exists(), arriving.folder.exists()) == (False, True)
