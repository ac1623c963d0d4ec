"""A model at a hospital whose scanner dims the cerebellum, so that everyone looks like MSA."""

import shutil
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from scipy import ndimage

from data_tools.base.findings import RefusalError
from data_tools.base.progress import Progress
from data_tools.simulator import Simulator, simulate
from dpnn_tf import api
from serving.export.publish import publish
from tests.serving.cpp_loader import CppModel

PROBABILITIES = ["p_MSA", "p_PD", "p_PSP"]


class Log(Progress):
    text = ""

    def say(self, message):
        self.text += f"{message}\n"


def move_to_the_hospital(sheet, folder):
    anatomy = Simulator(4.0).anatomy
    gain = 1 - 0.3 * anatomy.mask("cerebellum") + 0.3 * anatomy.mask("temporal", "occipital")
    shutil.copytree(sheet.parent, folder)
    for file in (folder / "scans").iterdir():
        image = nib.load(file)
        voxels = image.get_fdata() * ndimage.gaussian_filter(gain, 1)
        nib.Nifti1Image(np.float32(voxels), image.affine).to_filename(file)
    return folder / sheet.name


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("hospital")


@pytest.fixture(scope="module")
def local(folder):
    home = simulate(folder / "home", {"PD": 12, "MSA": 9, "PSP": 7}, seed=21, voxel_mm=4.0)
    return move_to_the_hospital(home, folder / "local")


@pytest.fixture(scope="module")
def adapted(run, local, folder):
    return api.adapt(publish(run, folder / "base"), local, folder / "new")


def test_an_adapted_model_answers_as_it_would_at_home(run, adapted, tmp_path):
    home = simulate(tmp_path / "home", {"PD": 5, "MSA": 4, "PSP": 3}, seed=22, voxel_mm=4.0)
    away, log = move_to_the_hospital(home, tmp_path / "away"), Log()
    model = api.load_model(run)
    expected = model.predict(home.with_name("scans"))
    before = model.predict(away.with_name("scans"), progress=log)
    assert "ok" not in set(before["status"])
    assert "dpnn adapt" in log.text

    study = api.evaluate(adapted.folder, away, tmp_path / "evaluated")
    errors = [
        np.abs(t[PROBABILITIES] - expected[PROBABILITIES]).mean(axis=None)
        for t in (before, study.predictions)
    ]
    assert errors[1] < 0.1 < errors[0]
    assert study.predictions["message"].str.contains("unlike").mean() < 0.2
    assert study.description.overlap_checked is False


def test_its_export_runs_in_tf_serving_and_names_nobody(adapted, local, tmp_path):
    assert (adapted.card.adaptation.people, adapted.card.adaptation.labelled) == (28, 28)
    version = publish(adapted.folder, tmp_path)
    assert not any(b"sim21" in file.read_bytes() for file in version.rglob("*") if file.is_file())
    explained = api.load_model(version).explain(min(local.with_name("scans").iterdir()))
    outputs = CppModel(version).run("explain", {"volume": explained.prediction.volume[None]})
    expected = list(explained.prediction.probabilities.values())
    np.testing.assert_allclose(outputs["probabilities"][0], expected, atol=1e-5)


def test_evaluate_knows_the_scans_that_it_was_adapted_with(adapted, local, tmp_path):
    with pytest.raises(RefusalError, match="28 subject IDs"):
        api.evaluate(adapted.folder, local, tmp_path / "out")


def test_a_partly_sorted_folder_with_a_bad_scan_serves_and_the_training_data_stays_known(
    run, cohort, local, tmp_path
):
    """This small model's classes overlap so much that it needs some of the scans labelled."""
    scans, log = shutil.copytree(local.with_name("scans"), tmp_path / "scans"), Log()
    for row in pd.read_csv(local)[::2].itertuples():
        (scans / row.diagnosis).mkdir(exist_ok=True)
        shutil.move(tmp_path / row.path, scans / row.diagnosis)
    (scans / "broken.nii").write_bytes(b"no scan")
    new = api.adapt(run, scans, tmp_path / "new", progress=log)
    assert [Path(finding.where).name for finding in new.refused] == ["broken.nii"]
    assert new.card.adaptation.shares == pytest.approx(
        {"PD": 0.43, "MSA": 0.32, "PSP": 0.25}, abs=0.2
    )
    assert "mix of diseases was estimated" in log.text
    with pytest.raises(RefusalError, match="60 subject IDs"):
        api.evaluate(new.folder, cohort / "labels.csv", tmp_path / "out")


def test_too_few_people_are_refused_however_many_their_scans(run, local, tmp_path):
    rows = pd.read_csv(local)
    for name, table in {
        "few": rows.head(5),
        "one": rows.head(16).assign(subject="1", diagnosis="PD"),
    }.items():
        table[["subject", "path", "diagnosis"]].to_csv(local.with_name(f"{name}.csv"), index=False)
        with pytest.raises(RefusalError, match="too few"):
            api.adapt(run, local.with_name(f"{name}.csv"), tmp_path / name)
        assert not (tmp_path / name / "model").exists()


def test_a_released_model_is_told_how_to_become_adaptable(local, tmp_path):
    with pytest.raises(RefusalError, match="delete model/"):
        api.adapt(Path(__file__).with_name("format_1") / "run", local, tmp_path)
