"""The app as it runs, in a real browser."""

import io
import shutil
import socket
import subprocess
import sys
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from dpnn_tf import api
from tests.dpnn_tf.reports.looking import MARKUP, SCRIPT, rows
from tests.synthetic.dicom import write_dicom

PATIENCE_MS = 60_000


@pytest.fixture(scope="module")
def app(start_app, tmp_path_factory):
    with start_app(tmp_path_factory.mktemp("temporary")) as started:
        yield started


@pytest.fixture(scope="module")
def command_line(released):
    """Gives the probabilities of `dpnn predict` for one scan."""
    model = api.load_model(released.model)
    return lambda scan: model.predict(scan).filter(like="p_").iloc[0].to_dict()


@pytest.fixture
def open_tab(app, browser):
    """Opens the app with an empty list. A script's error or a request elsewhere fails the test."""
    context, faults = browser.new_context(), []
    context.set_default_timeout(PATIENCE_MS)
    context.on("weberror", lambda error: faults.append(error.error))
    context.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    context.on("request", lambda sent: sent.url.startswith(app.url) or faults.append(sent.url))
    ask(app, "DELETE", "/worklist")

    def open_one():
        tab = context.new_page()
        tab.goto(app.url)
        return tab

    yield open_one
    context.close()
    assert not faults


def ask(app, method, path, **headers):
    connection = HTTPConnection(urlsplit(app.url).netloc)
    connection.request(method, path, headers={k.replace("_", "-"): v for k, v in headers.items()})
    status = connection.getresponse().status
    connection.close()
    return status


def drop(tab, *paths):
    mouse = tab.context.new_cdp_session(tab)
    data = {"items": [], "files": list(map(str, paths)), "dragOperationsMask": 1}
    for kind in ("dragEnter", "dragOver", "drop"):
        mouse.send("Input.dispatchDragEvent", {"type": kind, "x": 300, "y": 200, "data": data})


def saved(tab, link):
    with tab.expect_download() as download:
        tab.get_by_role("link", name=link).click()
    return download.value.path().read_bytes()


def saved_table(tab, count):
    """Wait until this many scans are listed and read."""
    heading = f"{count} scan{'s' if count > 1 else ''}"
    expect(tab.locator("#worklist h2")).to_have_text(heading, timeout=PATIENCE_MS)
    return pd.read_csv(io.BytesIO(saved(tab, "Save the table"))).set_index("path")


def probabilities(table, path):
    """Registration's rounding depends on the BLAS threads that first drew the template."""
    return pytest.approx(table.filter(like="p_").loc[path].to_dict(), abs=1e-3)


def uploaded_files(app):
    return [path for path in app.temporary.glob("dpnn-app-*/*/**/*") if path.is_file()]


def test_a_dropped_dicom_folder_opens_its_page(app, open_tab, released, command_line, tmp_path):
    name = f"Müller {SCRIPT}"
    tags = {"PatientName": name, "PatientID": "=1+1", "SpecificCharacterSet": "ISO_IR 192"}
    series = write_dicom(nib.load(released.scans[0]), tmp_path / "disc" / "SE1", **tags)
    for number in range(120):  # A browser lists a folder a hundred files at a time.
        (series / f"a{number}.txt").touch()
    tab = open_tab()
    drop(tab, series.parent)
    tab.wait_for_selector("#viewer")
    assert tab.inner_text("h1") == name
    assert not uploaded_files(app)
    page = saved(tab, "Save this page").decode()
    assert "disc/SE1" in page
    assert str(app.temporary) not in page and "All scans" not in page

    tab.get_by_role("link", name="All scans").click()
    table = saved_table(tab, 1)
    assert command_line(series) == probabilities(table, "disc/SE1")
    assert table.loc["disc/SE1", ["patient_name", "patient_id"]].tolist() == [name, "'=1+1"]


def test_two_tabs_add_good_and_bad_scans_at_once(app, open_tab, released, command_line, tmp_path):
    for patient, scan in zip("12", released.scans, strict=False):
        write_dicom(nib.load(scan), tmp_path / "disc" / patient, PatientID=patient)
    shutil.make_archive(tmp_path / "disc", "zip", tmp_path / "disc")
    (tmp_path / "cut.zip").write_bytes((tmp_path / "disc.zip").read_bytes()[:5000])
    (files := tmp_path / "files").mkdir()
    shutil.copy(released.scans[2], files / "good #1 & 100%.nii.gz")
    (files / "damaged.nii").write_text(MARKUP)
    nib.Nifti1Image(np.indices((9, 9, 9), "f4")[0], np.eye(4)).to_filename(files / "tiny.nii")

    one, other = open_tab(), open_tab()
    one.set_input_files("#pick-files", [tmp_path / "disc.zip", tmp_path / "cut.zip"])
    other.set_input_files("#pick-folder", files)
    table = saved_table(one, 6)
    assert command_line(tmp_path / "disc" / "1") == probabilities(table, "disc.zip/1")
    assert command_line(tmp_path / "disc" / "2") == probabilities(table, "disc.zip/2")
    assert command_line(released.scans[2]) == probabilities(table, "files/good #1 & 100%.nii.gz")
    refusals = table.loc[table["status"] == "refused", "message"]
    assert sorted(refusals.index) == ["cut.zip", "files/damaged.nii", "files/tiny.nii"]
    assert refusals["files/tiny.nii"].endswith("correct the voxel size in its header.")
    assert not refusals.str.contains("--|`|dpnn-app-").any()
    assert not uploaded_files(app)
    other.get_by_role("link", name="tiny").click()
    assert other.inner_text("#verdict h2") == "Not classified"
    assert other.is_visible("#slices img")


def test_the_page_asks_for_an_orientation(app, open_tab, released, command_line, tmp_path):
    image = nib.as_closest_canonical(nib.load(released.scans[0]))
    for name in ("a1", "a2", "a3"):
        nib.AnalyzeImage(image.get_fdata(dtype="f4"), image.affine).to_filename(tmp_path / name)
    tab = open_tab()
    tab.set_input_files("#pick-files", [*tmp_path.iterdir(), released.scans[0]])
    assert saved_table(tab, 4)["status"].isna().sum() == 3
    assert len(uploaded_files(app)) == 6, "only the files that wait are kept"

    tab.get_by_role("link", name="a3", exact=True).click()
    assert "--" not in tab.inner_text("main")
    tab.get_by_text("I do not know").click()
    assert "Ask whoever made the file" in tab.inner_text("#message")
    tab.goto(app.url)
    tab.get_by_role("link", name="a1", exact=True).click()
    for choice, code in zip(tab.locator("select").all(), "RAS", strict=True):
        choice.select_option(code)
    tab.get_by_label("The same holds for the 1 other scan").check()
    tab.get_by_text("Read the scan").click()
    table = saved_table(tab, 4)
    assert "stated as RAS" in table.loc["a2.hdr", "message"]
    stated = table.filter(like="p_").loc["a2.hdr"].to_dict()
    assert stated == pytest.approx(command_line(released.scans[0]), abs=0.01)
    assert not uploaded_files(app)


def test_the_page_asks_for_frames(app, open_tab, released, command_line, tmp_path):
    early, late = (nib.load(scan) for scan in released.scans[:2])
    frames = np.stack([early.get_fdata(), late.get_fdata(), late.get_fdata()], axis=-1)
    nib.Nifti1Image(frames, late.affine).to_filename(tmp_path / "dynamic.nii")
    tab = open_tab()
    tab.set_input_files("#pick-files", tmp_path / "dynamic.nii")
    tab.get_by_label("First frame").fill("2")
    tab.get_by_label("Last frame").fill("3")
    tab.get_by_text("Read the scan").click()
    assert "Frames 2-3 were averaged" in tab.inner_text("#message")
    shown = {f"p_{name}": float(text.strip("<>%")) for name, _, text in rows(tab, "#probabilities")}
    expected = {name: 100 * p for name, p in command_line(released.scans[1]).items()}
    assert shown == pytest.approx(expected, abs=0.1)


def test_a_refused_upload_says_why_and_leaves_nothing(app, open_tab):
    tab = open_tab()
    twin = {"name": f"{MARKUP}.nii", "mimeType": "text/plain", "buffer": b"x"}
    tab.set_input_files("#pick-files", [twin, twin])
    assert f"Two of its files are called {MARKUP}.nii" in tab.inner_text("#uploads .error")
    assert not uploaded_files(app)
    assert ask(app, "POST", f"/uploads/1/{9 * 10**9}") == 400


def test_the_model_is_described(open_tab, released):
    tab, made = open_tab(), api.load_model(released.model).card.provenance
    tab.get_by_text("About the model").click()
    assert f"{made.training_counts['PD']} PD" in tab.inner_text("#training")
    assert ["Balanced accuracy", f"{made.balanced_accuracy:.1%}"] in rows(tab, "#scores")


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "other.example"},
        {"Host": "127.0.0.1.other.example"},
        {"Origin": "http://other.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec_Fetch_Site": "cross-site"},
        {"Sec_Fetch_Site": "same-site"},
    ],
)
def test_another_sites_request_is_turned_away(app, headers):
    assert ask(app, "GET", "/answers.csv", Origin=app.url.rstrip("/")) == 200
    assert ask(app, "GET", "/answers.csv", **headers) == 403
    assert ask(app, "POST", "/uploads/1/1", **headers) == 403


@pytest.mark.skipif(sys.platform == "win32", reason="there, terminate() kills at once")
def test_nothing_is_left_by_a_stop_or_an_earlier_kill(start_app, tmp_path):
    (killed := tmp_path / "dpnn-app-killed").mkdir()
    (killed / "in-use.lock").touch()
    with start_app(tmp_path) as started:
        assert not killed.exists()
        assert ask(started, "POST", "/uploads/1/1") == 200
        assert list(tmp_path.glob("dpnn-app-*/*/files"))
    assert started.process.returncode == 0
    assert not list(tmp_path.glob("dpnn-app-*"))


def test_a_port_in_use_or_a_missing_model_is_a_message(released, tmp_path):
    dpnn = Path(sys.executable).with_name("dpnn")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for model, port, words in [
            (released.model, taken.getsockname()[1], "It is in use"),
            (tmp_path, 0, "No model is here"),
        ]:
            command = [dpnn, "app", model, f"--port={port}", "--no-browser"]
            done = subprocess.run(command, capture_output=True, text=True)
            assert (done.returncode, done.stdout) == (1, "")
            assert words in done.stderr
