from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared_data():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public sample data is not at ../shared/data")
    return folder


@pytest.fixture(scope="session")
def cohort(tmp_path_factory):
    """A folder with labels.csv, 60 coarse simulated scans and 8 unlabelled ones."""
    from data_tools.simulator import simulate

    folder = tmp_path_factory.mktemp("cohort")
    simulate(folder, {"PD": 24, "MSA": 20, "PSP": 16}, unlabelled=8, seed=3, voxel_mm=4.0)
    return folder


@pytest.fixture(scope="session")
def prepared(cohort, tmp_path_factory):
    """Its config is the default recipe, cut down to run in seconds."""
    from dpnn_tf import api

    quick = ["data.voxel_mm=6", "study.folds=3", "study.inner_folds=2"]
    quick += ["pretraining.max_epochs=3", "pretraining.batch_size=8", "finetuning.max_epochs=10"]
    folder = tmp_path_factory.mktemp("data")
    api.prepare(cohort / "labels.csv", folder, unlabelled=cohort / "unlabelled", overrides=quick)
    return folder


@pytest.fixture(scope="session")
def run(prepared, tmp_path_factory):
    from dpnn_tf import api

    return api.train(prepared, tmp_path_factory.mktemp("run")).folder
