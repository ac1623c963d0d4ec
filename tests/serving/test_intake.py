import nibabel as nib
import numpy as np

from data_tools.scan.reading.options import ReadingOptions
from data_tools.scan.settings import Preprocessing
from data_tools.scan.space.template import TEMPLATE_GRID
from serving.intake import take_in
from tests.synthetic.brains import UPTAKE, image_of
from tests.synthetic.dicom import write_dicom

FDG = Preprocessing(modality="fdg", grid=TEMPLATE_GRID, intensity="global_mean")


def test_a_refused_scan_is_pictured_whole_with_its_left_on_the_left():
    voxels = np.zeros((20, 10, 10), np.float32)
    voxels[15:] = 1
    too_small = nib.Nifti1Image(voxels, np.diag([-2, 2, 2, 1]))
    intake = take_in(too_small, FDG, ReadingOptions(), with_picture=True)
    assert intake.accepted is None
    assert intake.picture.voxels.shape == (128, 64, 64)
    np.testing.assert_allclose(intake.picture.voxels[[10, 28, 36, 120], 32, 32], [1, 1, 0, 0])


def test_a_series_that_cannot_be_read_still_says_whose_it_is(tmp_path):
    write_dicom(image_of(UPTAKE), tmp_path, PatientID="0042", CorrectedImage=["DECY"])
    intake = take_in(tmp_path, FDG, ReadingOptions(), with_picture=True)
    assert (intake.accepted, intake.picture) == (None, None)
    assert intake.identity.patient_id == "0042"
