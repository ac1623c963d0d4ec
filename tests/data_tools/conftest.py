import nibabel
import numpy as np
import pytest

from data_tools.scan.grid import MNI_GRID
from data_tools.scan.settings import Preprocessing
from data_tools.simulator import Simulator


@pytest.fixture(scope="session")
def fdg():
    return Preprocessing(modality="fdg", grid=MNI_GRID, intensity="global_mean")


@pytest.fixture(scope="session")
def brain():
    return Simulator().scan("MSA", np.random.default_rng(0))


@pytest.fixture
def make_cohort(tmp_path):
    """Writes small random volumes of two classes, and returns their sheet."""

    def make(count=10, shape=(10, 12, 9)):
        (tmp_path / "scans").mkdir(exist_ok=True)
        rows = ["subject,path,diagnosis"]
        for number in range(count):
            voxels = np.random.default_rng(number).random(shape, np.float32)
            path = f"scans/p{number:02}.nii"
            nibabel.Nifti1Image(voxels, np.diag([4, 4, 4, 1])).to_filename(tmp_path / path)
            rows.append(f"p{number:02},{path},{'AB'[number % 2]}")
        (tmp_path / "labels.csv").write_text("\n".join(rows) + "\n")
        return tmp_path / "labels.csv"

    return make
