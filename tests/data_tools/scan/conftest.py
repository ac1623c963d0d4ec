import nibabel
import numpy as np
import pytest

from data_tools.scan.grid import MNI_GRID
from data_tools.scan.settings import PREPROCESSING_VERSION, Preprocessing


@pytest.fixture(scope="session")
def current():
    return Preprocessing(
        modality="fdg", grid=MNI_GRID, intensity="global_mean", version=PREPROCESSING_VERSION
    )


@pytest.fixture(scope="session", params=["chinese", "dellarosa", "turku"])
def real(request, shared_data):
    """Each of the real FDG templates."""
    image = nibabel.load(next((shared_data / f"fdg-{request.param}").glob("*.nii*")))
    return nibabel.Nifti1Image(np.squeeze(image.get_fdata(dtype=np.float32)), image.affine)
