import subprocess
import sys

import nibabel
import numpy as np
import pytest
from nibabel.affines import from_matvec
from scipy import ndimage

from data_tools.base.findings import RefusalError
from data_tools.scan.preprocess import preprocess, preprocess_all
from data_tools.scan.reading.loading import read_volume
from data_tools.scan.space import template
from data_tools.scan.space.alignment import aligner_for
from data_tools.scan.space.registration import register
from data_tools.settings import ReadingOptions
from tests.synthetic.dicom import write_dicom
from tests.synthetic.poses import in_scanner, random_pose

GRID = template.TEMPLATE_GRID
X, Y, Z = np.broadcast_arrays(*GRID.axes_mm())
GREY, WHITE = template.tissue().grey, template.tissue().white
HEAD = ndimage.binary_fill_holes(ndimage.binary_closing(np.pad(GREY + WHITE > 0.3, 2)))
HEAD = HEAD[2:-2, 2:-2, 2:-2]
SCALP = ndimage.distance_transform_edt(~HEAD, GRID.voxel_mm) // 9 == 1
STRIATUM = ((abs(X) - 22) / 12) ** 2 + ((Y - 4) / 17) ** 2 + ((Z - 3) / 11) ** 2 < 1
UPTAKE = 4 * GREY + WHITE
NOISE = np.random.default_rng(0).random(GRID.shape)


def image_of(voxels):
    return nibabel.Nifti1Image(
        ndimage.gaussian_filter(np.float32(voxels), 0.6), GRID.voxel_to_world
    )


def volume_of(image):
    return read_volume(image, ReadingOptions())


def test_the_shipped_tissue_maps_are_nilearns():
    for name, expected in template.tissue_from_nilearn().items():
        np.testing.assert_allclose(255 * getattr(template.tissue(), name), expected, atol=1.01)


def test_an_aligned_scan_is_only_flipped_and_scaled(brain, fdg):
    result = preprocess(brain, fdg)
    voxels = brain.get_fdata()[::-1]
    np.testing.assert_allclose(
        result.volume, voxels / voxels[voxels > voxels.mean() / 8].mean(), 1e-5
    )
    assert result.volume.flags.c_contiguous
    assert result.volume.dtype == np.float32
    assert (result.registered, result.findings) == (False, ())


def test_spm8_spm12_and_fsl_boxes_give_one_volume(brain, fdg):
    def padded(widths):
        shift = from_matvec(np.eye(3), [-before for before, _ in widths])
        voxels = np.pad(brain.get_fdata(), widths, constant_values=np.nan)
        return nibabel.Nifti1Image(voxels, brain.affine @ shift)

    expected = preprocess(brain, fdg).volume
    for widths in ([(0, 0), (0, 0), (10, 0)], [(6, 6), (7, 7), (11, 11)]):
        np.testing.assert_array_equal(preprocess(padded(widths), fdg).volume, expected)
    short = nibabel.Nifti1Image(brain.get_fdata()[:, :, :68], brain.affine)
    assert np.abs(preprocess(short, fdg).volume - expected).mean() < 5e-4


@pytest.mark.parametrize(
    "voxels",
    [
        UPTAKE + 1.5 * SCALP,
        1.5 * GREY + WHITE,
        ndimage.gaussian_filter(UPTAKE, 1.7),
        np.where(HEAD, UPTAKE * (0.5 + NOISE), np.nan),
        UPTAKE * np.where((Y < -35) & (Z < -20) | STRIATUM, 0.4, 1),
        UPTAKE * np.where(Y > 10, 0.4, 1),
        UPTAKE * np.where((X > 20) & (abs(Y + 15) < 45) & (Z > -20), 0.25, 1),
    ],
    ids=["scalp", "low contrast", "smooth", "masked and noisy", "MSA", "frontal", "infarct"],
)
def test_other_looks_and_severe_disease_pass_untouched(voxels, fdg):
    result = preprocess(nibabel.Nifti1Image(np.float32(voxels), GRID.voxel_to_world), fdg)
    assert (result.registered, result.findings) == (False, ())


@pytest.mark.parametrize(
    ("voxels", "cause"),
    [
        (0 * GREY, "empty"),
        (0 * GREY + 3, "constant"),
        (UPTAKE * (Z > -15), "brain is missing"),
        (UPTAKE * (Z < 30), "brain is missing"),
        (UPTAKE * (X > 0), "brain is missing"),
        (0.7 * GREY + WHITE, "T1"),
        (2 * HEAD - GREY - 1.3 * WHITE, "T2"),
        (GREY + 0.8 * WHITE + 1.5 * SCALP, "MRI or CT"),
        (HEAD + 5 * STRIATUM, "DaT"),
        (NOISE * HEAD, "not look like"),
        (NOISE, "not look like"),
        (UPTAKE[:, ::-1], "degrees from where its orientation"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_no_whole_fdg_brain_is_refused(voxels, cause, fdg):
    with pytest.raises(RefusalError, match=cause):
        preprocess(image_of(voxels), fdg)


@pytest.mark.parametrize("by_dicom", [False, True])
def test_a_scan_comes_back_from_the_scanner_with_its_sides(tmp_path, fdg, by_dicom):
    rng = np.random.default_rng(int(by_dicom))
    original = image_of(UPTAKE * np.where(X < 0, 0.75, 1))
    scan = in_scanner(original, random_pose(rng), rng)
    result = preprocess(write_dicom(scan, tmp_path) if by_dicom else scan, fdg)
    assert result.registered
    above_the_neck = np.s_[:, :, 4:]
    expected = preprocess(original, fdg).volume[above_the_neck]
    assert np.abs(result.volume[above_the_neck] - expected).mean() < 0.025


def test_disease_does_not_bend_the_registration():
    rng, aligner = np.random.default_rng(3), aligner_for(None)
    pose = random_pose(rng)
    scan = in_scanner(image_of(UPTAKE * np.where((Y < -35) & (Z < -20), 0.5, 1)), pose, rng)
    found = register(volume_of(scan), aligner).mni_to_scan
    assert aligner.displacement_mm(np.linalg.solve(pose, found)) < 1


def test_the_brain_is_found_in_a_whole_body_with_a_hot_bladder():
    body = np.zeros((110, 100, 400), np.float32)
    body[15:95, 25:75, :320] = 0.8
    body[45:65, 40:60, 100:118] = 60
    body[35:75, 26:74, 350:385] = image_of(UPTAKE).get_fdata()
    affine = from_matvec(4 * np.eye(3), (0, 0, -900))
    truth = affine @ from_matvec(np.eye(3), (35, 26, 350)) @ np.linalg.inv(GRID.voxel_to_world)
    found = register(volume_of(nibabel.Nifti1Image(body, affine)), aligner_for(None)).mni_to_scan
    assert aligner_for(None).displacement_mm(np.linalg.solve(truth, found)) < 1


def test_real_templates(shared_data, fdg):
    aligned = preprocess(shared_data / "fdg-dellarosa" / "TEMPLATE_FDGPET_100.nii", fdg)
    assert (aligned.registered, aligned.findings) == (False, ())
    small = preprocess(shared_data / "fdg-chinese" / "CN_PET_TEMPLATE.nii.gz", fdg)
    assert (small.registered, small.findings) == (True, ())
    again = preprocess(nibabel.Nifti1Image(small.volume, fdg.grid.voxel_to_world), fdg)
    assert again.quality["misalignment_mm"] < 1
    for t1 in ("nifti-reader-js/avg152T1_LR_nifti.nii.gz", "orientations/RAS.nii.gz"):
        with pytest.raises(RefusalError, match="T1 MRI"):
            preprocess(shared_data / "formats" / t1, fdg)


def test_a_refusal_does_not_stop_the_others(tmp_path, brain, fdg):
    first, second, third = preprocess_all([brain, tmp_path / "gone.nii", brain], fdg)
    assert "gone.nii" in str(second)
    np.testing.assert_array_equal(first.volume, third.volume)


def test_an_aligned_scan_loads_no_slow_library(tmp_path, brain):
    brain.to_filename(tmp_path / "a.nii")
    script = """
import sys
import data_tools.cohort
from data_tools.scan.grid import MNI_GRID
from data_tools.scan.preprocess import Preprocessing, preprocess
preprocess(sys.argv[1], Preprocessing(modality="fdg", grid=MNI_GRID, intensity="global_mean"))
print(*{"nilearn", "SimpleITK", "sklearn", "pandas", "tensorly"} & set(sys.modules))
"""
    assert not subprocess.check_output([sys.executable, "-c", script, tmp_path / "a.nii"]).strip()
