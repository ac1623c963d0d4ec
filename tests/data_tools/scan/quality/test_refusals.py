import nibabel
import numpy as np
import pytest
from scipy import ndimage

from data_tools.base.findings import RefusalError
from data_tools.scan.preprocess import preprocess
from data_tools.simulator import Simulator
from tests.synthetic.brains import (
    BRAIN,
    GREY,
    NOISE,
    SCALP,
    STRIATUM,
    UPTAKE,
    WHITE,
    X,
    Y,
    Z,
    cylinder,
    image_of,
)


@pytest.mark.parametrize(
    ("voxels", "cause"),
    [
        (0 * GREY, "empty"),
        (0 * GREY + 3, "constant"),
        (UPTAKE * (Z > -15), "brain is missing"),
        (UPTAKE * (Z < 30), "brain is missing"),
        (UPTAKE * (X > 0), "brain is missing"),
        (0.7 * GREY + WHITE, "T1"),
        (2 * BRAIN - GREY - 1.3 * WHITE, "T2"),
        (GREY + 0.8 * WHITE + 1.5 * SCALP, "MRI or CT"),
        (np.where(BRAIN, 30, -1000) + 2000 * SCALP, "CT"),
        (BRAIN + 5 * STRIATUM, "DaT"),
        (BRAIN + 0.3 * WHITE + STRIATUM, "DaT"),
        (NOISE * BRAIN, "not look like an FDG brain"),
        (NOISE, "not a head"),
        ((X == 2) & (Y == 0) & (Z > 60), "not a head"),
        (UPTAKE[:, ::-1], "degrees from where its orientation"),
        (UPTAKE[:, :, ::-1], "degrees from where its orientation"),
        (UPTAKE.transpose(0, 2, 1), "degrees from where its orientation"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_no_whole_fdg_brain_is_refused_by_name(voxels, cause, current):
    with pytest.raises(RefusalError, match=cause):
        preprocess(image_of(voxels), current)


@pytest.mark.parametrize("shape", [(50, 50), (70, 70, 8), (160, 110, 10)])
def test_a_limb_or_a_trunk_is_not_a_head(shape, current):
    with pytest.raises(RefusalError, match="not a head"):
        preprocess(cylinder(*shape), current)


def test_a_dat_scan_with_a_face_and_a_neck_is_named(current):
    margins = [(8, 8), (8, 8), (20, 8)]
    head = ndimage.binary_dilation(np.pad(BRAIN, margins), iterations=4)
    head[:, :, :30] = head[:, :, 30:31]
    voxels = ndimage.gaussian_filter(np.float32(head + 2 * np.pad(STRIATUM, margins)), 1)
    with pytest.raises(RefusalError, match="DaT"):
        preprocess(nibabel.Nifti1Image(voxels, np.diag([3.7, 3.7, 3.7, 1])), current)


@pytest.mark.parametrize(
    "name", ["nifti-reader-js/avg152T1_LR_nifti.nii.gz", "orientations/RAS.nii.gz"]
)
def test_real_t1_scans_are_named(name, shared_data, current):
    with pytest.raises(RefusalError, match="T1 MRI"):
        preprocess(shared_data / "formats" / name, current)


def test_a_real_brain_back_to_front_is_refused(real, current):
    with pytest.raises(RefusalError, match="degrees from where its orientation"):
        preprocess(nibabel.Nifti1Image(real.get_fdata()[:, ::-1], real.affine), current)


def test_an_individuals_sharp_brain_passes_and_its_faults_are_named(shared_data, current):
    template = shared_data / "fdg-chinese" / "CN_PET_TEMPLATE.nii.gz"
    image = Simulator(template=template, warp_mm=3).scan("MSA", np.random.default_rng(0))
    assert not preprocess(image, current).findings
    with pytest.raises(RefusalError, match="degrees from where its orientation"):
        preprocess(nibabel.Nifti1Image(image.get_fdata()[:, ::-1], image.affine), current)
    with pytest.raises(RefusalError, match="brain is missing"):
        preprocess(image.slicer[:, :, :-17], current)
