"""format_1/ holds what release 0.1.0 made of simulated FDG scans. Never regenerate it.

That is prepared data in 8 mm voxels with a cohort's template, a run, and its answers for scans/.
"""

import shutil
from pathlib import Path

import nibabel
import numpy as np
import pandas as pd
import pytest

from data_tools.records.index import PreparedData
from data_tools.scan.space.template import brain_mask
from dpnn_tf import api
from tests.synthetic.poses import brain_share, in_scanner, random_pose, shifted, stripped

FORMAT_1 = Path(__file__).with_name("format_1")
SCANS = sorted((FORMAT_1 / "scans").iterdir())


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return api.load_model(shutil.copytree(FORMAT_1 / "run", tmp_path_factory.mktemp("old") / "run"))


def test_the_data_and_the_model_have_version_1_and_the_cohorts_template(model):
    data = PreparedData.open(FORMAT_1 / "data")
    settings = data.index.preprocessing
    assert settings == model.card.preprocessing
    assert (settings.version, settings.template.origin) == (1, "cohort")
    assert data.read(data.index.labelled[0]).volume[~brain_mask(settings.grid)].mean() > 0.05


@pytest.mark.parametrize(
    "change",
    [
        lambda image, rng: image,
        lambda image, rng: shifted(image, (0, 0, 200)),
        lambda image, rng: stripped(image, brain_share(image, np.eye(4)) > 0.3),
        lambda image, rng: in_scanner(image, random_pose(rng), rng),
    ],
    ids=["as given", "moved", "skull-stripped", "in a scanner"],
)
def test_raw_scans_keep_the_answers_that_the_release_gave(model, change):
    rng, released = np.random.default_rng(0), pd.read_csv(FORMAT_1 / "answers.csv")
    answers = model.predict([change(nibabel.load(path), rng) for path in SCANS])
    assert list(answers["predicted"]) == list(released["predicted"])
    np.testing.assert_allclose(answers["p_MSA"], released["p_MSA"], atol=0.15)
