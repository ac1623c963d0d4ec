"""What a folder already holds, through `api.prepare`, which locks and guards it."""

import shutil
from pathlib import Path

import nibabel
import numpy as np
import pytest

from data_tools.base.findings import RefusalError
from data_tools.records.index import OUTDATED_FILE, Index, PreparedData
from dpnn_tf import api


def prepare(sheet, out, *overrides):
    return api.prepare(sheet, out, config="generic", overrides=overrides)


def files(folder):
    return {file: file.read_bytes() for file in folder.rglob("[!.]*") if file.is_file()}


def volumes(folder):
    data = PreparedData.open(folder)
    return {scan.subject: data.read(scan).volume.tobytes() for scan in data.index.labelled}


@pytest.fixture
def sheet(make_cohort):
    return make_cohort(12)


@pytest.fixture
def out(sheet, tmp_path_factory):
    return prepare(sheet, tmp_path_factory.mktemp("data")).folder


def test_a_mistyped_source_changes_nothing(sheet, out):
    before = files(out)
    with pytest.raises(RefusalError, match="no such sheet"):
        prepare(sheet.with_name("lables.csv"), out, "data.voxel_mm=8")
    assert files(out) == before


def test_another_cohort_with_the_same_ids_changes_nothing(sheet, out):
    before = files(out)
    for seed, scan in enumerate(sheet.parent.glob("scans/*"), start=100):
        voxels = np.random.default_rng(seed).random((10, 12, 9), np.float32)
        nibabel.Nifti1Image(voxels, np.diag([4, 4, 4, 1])).to_filename(scan)
    with pytest.raises(RefusalError, match="holds another cohort"):
        prepare(sheet, out)
    assert files(out) == before


def test_a_failure_that_changes_no_label_leaves_the_data_usable(sheet, out):
    before, config = volumes(out), (out / "config.yaml").read_text()
    with pytest.raises(RefusalError, match="too few for 9 folds"):
        prepare(sheet, out, "data.voxel_mm=8", "study.folds=9")
    assert (volumes(out), (out / "config.yaml").read_text()) == (before, config)
    assert "Preparation stopped" in (out / "cohort.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(("old", "new"), [("p00.nii,A", "p00.nii,C"), ("diagnosis", "unheard")])
def test_a_failure_to_change_labels_keeps_the_data_from_training(sheet, out, old, new):
    before, good = volumes(out), sheet.read_text()
    sheet.write_text(good.replace(old, new))
    with pytest.raises(RefusalError, match="now out of date"):
        prepare(sheet, out)
    with pytest.raises(RefusalError, match="did not finish"):
        PreparedData.open(out)
    kept = shutil.copytree(out, sheet.parent / "kept")
    (kept / OUTDATED_FILE).unlink()
    assert volumes(kept) == before
    sheet.write_text(good.replace("p00.nii,A", "p00.nii,B"))
    assert prepare(sheet, out).index.counts == {"A": 5, "B": 7}
    assert volumes(out) == before


def test_records_outlive_a_failure_to_write_the_new_index(sheet, out, monkeypatch):
    before = volumes(out)
    sheet.write_text(sheet.read_text().replace("p11,scans/p11.nii,B\n", ""))
    monkeypatch.setattr(Index, "write", lambda *_: Path(out, "absent", "file").touch())
    with pytest.raises(RefusalError, match="Writing failed"):
        prepare(sheet, out)
    (out / OUTDATED_FILE).unlink()
    assert volumes(out) == before


def test_a_users_files_and_notes_are_kept(sheet, out):
    own = [out / "records" / name for name in ("shard-notes.json", "shard-00000 copy.tfrecord")]
    for file in own:
        file.write_text("mine")
    prepare(sheet, out, "data.voxel_mm=8")
    assert [file.read_text() for file in own] == ["mine", "mine"]
    (out / "qc.csv").write_text((out / "qc.csv").read_text() + "looked at by me\n")
    before = files(out)
    with pytest.raises(RefusalError, match=r"qc\.csv: This file was changed"):
        prepare(sheet, out)
    assert files(out) == before
