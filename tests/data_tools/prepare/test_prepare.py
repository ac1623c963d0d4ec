import errno
import os
import shutil
import signal
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import nibabel
import numpy as np
import pytest

from data_tools.base.findings import RefusalError
from data_tools.prepare import conversion, review, store
from data_tools.prepare.pipeline import OUTPUT_NAMES, prepare
from data_tools.records.index import INDEX_FILE, PreparedData
from data_tools.scan.preprocess import examine, preprocess
from data_tools.scan.reading.identity import Identity
from data_tools.settings import DataSettings
from data_tools.simulator import simulate
from tests.synthetic.poses import in_scanner, random_pose

GENERIC = DataSettings(modality="generic", voxel_mm=4, intensity="magnitude")
DROPPING = GENERIC.model_copy(update={"drop_refused": True})


@pytest.fixture
def out(tmp_path_factory):
    return tmp_path_factory.mktemp("data")


@pytest.fixture
def examined(monkeypatch):
    """The names of the files whose voxels were read."""
    names, examine = [], conversion.examine
    monkeypatch.setattr(
        conversion,
        "examine",
        lambda path, *a, **k: names.append(path.name) or examine(path, *a, **k),
    )
    return names


def text(result):
    return "\n".join(map(str, result.findings))


def contents(data):
    scans = data.index.labelled + data.index.unlabelled
    return [(s.subject, s.diagnosis, data.read(s).volume.tobytes()) for s in scans]


def edit(sheet, old, new):
    assert old in sheet.read_text()
    sheet.write_text(sheet.read_text().replace(old, new))


def save(path, voxels, origin=0):
    affine = np.diag([4.0, 4, 4, 1])
    affine[:3, 3] = origin
    path.parent.mkdir(exist_ok=True)
    nibabel.Nifti1Image(np.float32(voxels), affine).to_filename(path)


def test_records_are_what_predict_would_see_and_can_be_moved(make_cohort, out, tmp_path):
    sheet = make_cohort()
    result = prepare(sheet, out, GENERIC)
    assert result.findings == ()
    assert {path.name for path in out.iterdir()} <= set(OUTPUT_NAMES)
    data = PreparedData.open(out.rename(tmp_path / "moved"))
    assert (data.index.counts, data.index.simulated) == ({"A": 5, "B": 5}, False)
    for scan in data.index.labelled:
        expected = preprocess(sheet.parent / scan.path, data.index.preprocessing).volume
        np.testing.assert_allclose(data.read(scan).volume, expected, rtol=1e-3, atol=1e-6)
    assert data.read(scan).target.shape == (12, 9, 1)


def test_one_run_lists_every_problem_and_drops_nothing_unasked(make_cohort, out):
    sheet = make_cohort(18)
    scans = sheet.parent / "scans"
    assert prepare(sheet, out, GENERIC).data
    (scans / "p00.nii").unlink()
    (scans / "p01.nii").write_bytes((scans / "p01.nii").read_bytes()[:999])
    edit(sheet, "p01.nii,B", "p01.nii,")
    nibabel.load(scans / "p02.nii").as_reoriented([[1, 1], [0, -1], [2, 1]]).to_filename(
        scans / "p03.nii"
    )
    result = prepare(sheet, out, GENERIC)
    assert result.data is None
    with pytest.raises(RefusalError, match="did not finish"):
        PreparedData.open(out)
    for problem in ("p00.nii does not exist", "truncated", "p01 is blank", "identical voxels: p02"):
        assert problem in text(result)
    saved = review.Review.open(out)
    assert saved.findings == result.findings
    assert saved.qc.status.tolist() == ["refused"] * 4 + ["ok"] * 14
    shown = saved.thumbnail(saved.qc.set_index("subject").thumbnail["p03"])
    assert [shown[plane].shape for plane in review.PLANES] == [(9, 12), (9, 10), (12, 10)]
    assert prepare(sheet, out, DROPPING).data.index.counts == {"A": 7, "B": 7}


def test_small_classes_and_confounded_sites_are_named(make_cohort, out):
    sheet = make_cohort(14)
    for old, new in (("diagnosis", "diagnosis,site"), (",A", ",A,Bonn"), (",B\n", ",B,Ulm\n")):
        edit(sheet, old, new)
    edit(sheet, "p00.nii,A", "p00.nii,C")
    result = prepare(sheet, out, GENERIC)
    assert "Class 'C' has 1 subject(s) (p00)" in text(result)
    assert "data.classes=[A,B]" in text(result)
    assert "site predicts the diagnosis: Bonn has 6 A + 1 C" in text(result)


def test_empty_masks_are_no_copies_and_scattered_scans_are_centred(make_cohort, out):
    sheet = make_cohort()
    for name in ("p00", "p01"):
        save(sheet.parent / f"scans/{name}.nii", np.zeros((10, 12, 9)))
    save(sheet.parent / "scans/p02.nii", np.arange(8 * 14 * 9).reshape(8, 14, 9), origin=500)
    data = prepare(sheet, out, GENERIC).data
    assert data.index.preprocessing.grid.shape == (10, 14, 9)
    filled = data.read(data.index.labelled[2]).volume.any(axis=(1, 2))
    assert filled.tolist() == [False, *[True] * 8, False]


def test_unlabelled_scans_of_members_get_their_ids(make_cohort, out):
    sheet = make_cohort()
    edit(sheet, "p04,", "Q4,")
    pool = sheet.parent / "pool"
    for seed, name in enumerate(["P01_later", "p02/pet", "p04", "p011", "other"]):
        pool.mkdir(exist_ok=True)
        save(pool / f"{name}.nii", np.random.default_rng(99 + seed).random((10, 12, 9)))
    nibabel.load(sheet.parent / "scans/p03.nii").to_filename(pool / "copy.nii.gz")
    result = prepare(sheet, out, GENERIC, unlabelled=pool)
    assert {scan.path: scan.subject for scan in result.data.index.unlabelled} == {
        **{"P01_later.nii": "p01", "p02/pet.nii": "p02", "copy.nii.gz": "p03", "p04.nii": "Q4"},
        **{"p011.nii": "p011", "other.nii": "other"},
    }
    assert [finding.severity for finding in result.findings] == ["advice"]
    (pool / "pool.csv").write_text("ID,file\nP05,other.nii\n")
    result = prepare(sheet, out, GENERIC, unlabelled=pool / "pool.csv")
    assert [scan.subject for scan in result.data.index.unlabelled] == ["p05"]


def test_a_rerun_redoes_only_what_changed_and_forgets_who_left(
    make_cohort, out, examined, tmp_path
):
    sheet = make_cohort(14)
    prepare(sheet, out, GENERIC)
    examined.clear()
    edit(sheet, "p00.nii,A", "p00.nii,B")
    edit(sheet, "p01,", "renamed,")
    edit(sheet, "p13,scans/p13.nii,B\n", "")
    save(sheet.parent / "scans/p02.nii", np.arange(1080).reshape(10, 12, 9))
    data = prepare(sheet, out, GENERIC).data
    assert examined == ["p02.nii"]
    assert contents(data) == contents(prepare(sheet, tmp_path / "fresh", GENERIC).data)
    stored = sum(shard.stat().st_size for shard in out.rglob("*.tfrecord"))
    assert stored == sum(scan.length for scan in data.index.labelled)
    assert len(list((out / review.THUMBNAILS_FOLDER).iterdir())) == 13


@pytest.mark.parametrize("harm", ["flip a bit", "cut short", "delete", "spoil its description"])
def test_a_rerun_remakes_a_damaged_shard_alone(make_cohort, out, examined, monkeypatch, harm):
    monkeypatch.setattr(store, "_SHARD_BYTES", 4000)
    sheet = make_cohort()
    expected = contents(prepare(sheet, out, GENERIC).data)
    shard = sorted(out.rglob("*.tfrecord"))[1]
    whole = shard.read_bytes()
    if harm == "delete":
        shard.unlink()
    elif harm == "spoil its description":
        shard.with_suffix(".json").write_text("{")
    else:
        shard.write_bytes(whole[:999] + bytes([whole[999] ^ 1]) + whole[1000:] * (harm[0] == "f"))
    examined.clear()
    assert contents(prepare(sheet, out, GENERIC).data) == expected
    assert sorted(examined) == ["p02.nii", "p03.nii"]


def test_a_killed_run_resumes(make_cohort, out, examined, tmp_path):
    sheet = make_cohort()
    script = f"""
import os, signal
from pathlib import Path
from data_tools.base import schema
from data_tools.prepare import store
from data_tools.prepare.pipeline import DataSettings, prepare
store._SHARD_BYTES, write_text = 4000, schema.write_text
def die_at_the_third_shard(path, text):
    os.kill(os.getpid(), signal.SIGKILL) if "00002" in path.name else write_text(path, text)
schema.write_text = die_at_the_third_shard
prepare(Path({str(sheet)!r}), Path({str(out)!r}), DataSettings(**{GENERIC.model_dump()}))
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == -signal.SIGKILL
    assert not (out / INDEX_FILE).exists()
    resumed = prepare(sheet, out, GENERIC).data
    assert len(examined) == 6
    assert contents(resumed) == contents(prepare(sheet, tmp_path / "fresh", GENERIC).data)


def test_too_little_disk_is_refused_beforehand_and_a_full_one_named(make_cohort, out, monkeypatch):
    def fill(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    sheet = make_cohort()
    with monkeypatch.context() as patch:
        patch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=20_000))
        assert "MB of disk" in text(prepare(sheet, out, GENERIC))
        assert not list(out.rglob("*.tfrecord"))
        assert set(review.Review.open(out).qc.status) == {"unchecked"}
    with monkeypatch.context() as patch:
        patch.setattr("data_tools.base.schema.write_text", fill)
        assert "No space left" in text(prepare(sheet, out, GENERIC))
        assert not (out / INDEX_FILE).exists()
    assert prepare(sheet, out, GENERIC).data


def test_the_template_is_the_built_in_one_or_the_users(tmp_path, out, examined):
    sheet = simulate(tmp_path, {"PD": 7, "MSA": 6}, voxel_mm=4.0)
    settings, rng = DataSettings(voxel_mm=4), np.random.default_rng(0)
    first, second, *_ = sorted((tmp_path / "scans").iterdir())
    in_scanner(nibabel.load(first), random_pose(rng), rng).to_filename(first)
    data = prepare(sheet, out, settings).data
    preprocessing = data.index.preprocessing
    assert (preprocessing.template, data.index.simulated) == (None, True)
    saved = review.Review.open(out)
    assert saved.simulated
    assert saved.qc.likeness.is_monotonic_increasing
    assert saved.thumbnail(review.TEMPLATE_THUMBNAIL)["axial"].max() > 200
    predicted_from = preprocess(first, preprocessing).volume
    np.testing.assert_allclose(data.read(data.index.labelled[0]).volume, predicted_from, atol=2e-3)

    examined.clear()
    rows = sheet.read_text().splitlines()
    sheet.write_text("\n".join(rows[:-1]))
    assert prepare(sheet, out, settings).data.index.preprocessing == preprocessing
    assert examined == []
    own = prepare(sheet, out, settings.model_copy(update={"template": str(second)})).data
    assert own.index.preprocessing.template.origin == "user"
    assert len(examined) == 12


def test_other_diagnoses_and_none_are_kept_apart_and_every_row_is_counted(make_cohort, out):
    sheet = make_cohort(16)
    edit(sheet, "p00.nii,A", "p00.nii,healthy")
    edit(sheet, "p01.nii,B", "p01.nii,unknown")
    (sheet.parent / "scans/p02.nii").write_text("no scan")
    pool = sheet.parent / "pool"
    for seed, name in enumerate(["p00_later", "p01_later", "stranger"]):
        save(pool / f"{name}.nii", np.random.default_rng(99 + seed).random((10, 12, 9)))
    named = DROPPING.model_copy(update={"classes": ("A", "B")})
    index = prepare(sheet, out, named, unlabelled=pool).data.index
    assert (index.format_version, index.counts) == (2, {"A": 6, "B": 7})
    assert [scan.diagnosis for scan in index.others + index.undiagnosed] == ["healthy", "unknown"]
    assert [scan.subject for scan in index.pretraining_pool] == ["stranger"]
    assert index.flow.rows == 16
    assert index.flow.left_out == {"another diagnosis": 1, "no diagnosis": 1, "unreadable scan": 1}
    assert index.columns["diagnosis"] == "diagnosis"
    absent = DROPPING.model_copy(update={"classes": ("A", "B", "PSP")})
    assert "No usable scan has the diagnosis PSP" in text(prepare(sheet, out, absent))


def test_a_copy_in_other_units_is_refused_under_another_id_alone(make_cohort, out):
    sheet = make_cohort(14)
    scans = sheet.parent / "scans"
    save(scans / "p02.nii", nibabel.load(scans / "p00.nii").get_fdata() / 4321)
    save(scans.parent / "pool/x.nii", nibabel.load(scans / "p05.nii").get_fdata() * 7)
    stranger = np.random.default_rng(77).random((10, 12, 9))
    for name, unit in (("y", 1), ("z", 3)):
        save(scans.parent / f"pool/{name}.nii", unit * stranger)
    result = prepare(sheet, out, GENERIC)
    assert result.data is None
    assert "smoothed: p00 (scans/p00.nii), p02 (scans/p02.nii)." in text(result)
    edit(sheet, "p02,scans/p02.nii", "p00,scans/p00_later.nii")
    (scans / "p02.nii").rename(scans / "p00_later.nii")
    index = prepare(sheet, out, GENERIC, unlabelled=scans.parent / "pool").data.index
    assert [scan.person for scan in index.unlabelled] == ["p5", "y", "y"]


@pytest.mark.parametrize(
    ("ids", "people"),
    [
        ({"p00": "8841207", "p02": "8841207", "p01": "77"}, 13),
        (dict.fromkeys(["p00", "p02"], "ANONYMOUS"), 14),
        ({f"p{number:02}": "STUDY-7" for number in range(6)}, 14),
    ],
)
def test_one_patient_id_makes_one_person(make_cohort, out, monkeypatch, ids, people):
    def with_identity(file, *rest):
        return replace(examine(file, *rest), identity=Identity(patient_id=ids.get(file.stem, "")))

    monkeypatch.setattr(conversion, "examine", with_identity)
    sheet = make_cohort(14)
    for _ in ("converted", "reused"):
        result = prepare(sheet, out, GENERIC)
        assert len({scan.person for scan in result.data.index.labelled}) == people
        assert ("p00, p02 bear one DICOM PatientID" in text(result)) == (people == 13)
    assert not any(b"8841207" in file.read_bytes() for file in out.rglob("*.*"))
