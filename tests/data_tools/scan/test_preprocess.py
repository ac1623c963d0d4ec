import json
import subprocess
import sys

import nibabel
import numpy as np
import pytest
from nibabel.affines import from_matvec

from data_tools.base.findings import RefusalError
from data_tools.scan.grid import MNI_GRID
from data_tools.scan.preprocess import preprocess, preprocess_all
from data_tools.scan.settings import PREPROCESSING_VERSION, Preprocessing
from data_tools.scan.space.template import brain_mask
from tests.synthetic.brains import LOOKS, SCALP, UPTAKE, X, image_of
from tests.synthetic.dicom import write_dicom
from tests.synthetic.poses import in_scanner, random_pose, shifted

MASK = brain_mask(MNI_GRID)


def test_model_input_is_the_masked_brain_at_a_global_mean_of_one(brain, current):
    result = preprocess(brain, current)
    assert (result.registered, result.findings) == (True, ())
    assert result.volume.flags.c_contiguous
    assert result.volume.dtype == result.unmasked.dtype == np.float32
    np.testing.assert_array_equal(result.volume, result.unmasked * MASK)
    assert result.volume[result.volume > result.volume.mean() / 8].mean() == pytest.approx(1, 1e-4)
    assert result.unmasked[~MASK].mean() > 0.05
    assert np.corrcoef(result.unmasked.ravel(), brain.get_fdata()[::-1].ravel())[0, 1] > 0.95


def test_version_1_keeps_the_surroundings(brain, current):
    result = preprocess(brain, current.model_copy(update={"version": 1}))
    np.testing.assert_array_equal(result.volume, result.unmasked)
    assert result.volume[~MASK].mean() > 0.05


def test_the_version_is_stored_unless_it_is_1_and_a_newer_one_is_refused(current):
    stored = json.loads(current.model_dump_json())
    assert stored.pop("version") == PREPROCESSING_VERSION
    first = Preprocessing.model_validate(stored)
    assert (first.version, json.loads(first.model_dump_json())) == (1, stored)
    with pytest.raises(RefusalError, match=r"version 99.*Upgrade"):
        Preprocessing.model_validate(stored | {"version": 99})


@pytest.mark.parametrize("offset_mm", [(0, 0, 3), (-5, 0, 0), (115, -115, 115)])
def test_the_origin_changes_nothing(brain, current, offset_mm):
    here, there = (preprocess(shifted(brain, by), current) for by in [(0, 0, 0), offset_mm])
    np.testing.assert_allclose(there.volume, here.volume, atol=1e-4)
    distance_mm = np.linalg.norm(offset_mm)
    assert abs(there.quality["misalignment_mm"] - distance_mm) <= here.quality["misalignment_mm"]


def test_spm8_spm12_and_fsl_boxes_give_one_volume(brain, current):
    def padded(widths):
        shift = from_matvec(np.eye(3), [-before for before, _ in widths])
        voxels = np.pad(brain.get_fdata(), widths, constant_values=np.nan)
        return nibabel.Nifti1Image(voxels, brain.affine @ shift)

    expected = preprocess(brain, current).volume
    for widths in ([(0, 0), (0, 0), (10, 0)], [(6, 6), (7, 7), (11, 11)]):
        np.testing.assert_allclose(preprocess(padded(widths), current).volume, expected, atol=1e-4)
    short = nibabel.Nifti1Image(brain.get_fdata()[:, :, :68], brain.affine)
    assert np.abs(preprocess(short, current).volume - expected).mean() < 2e-3


@pytest.mark.parametrize("look", LOOKS)
def test_other_looks_and_severe_disease_pass_without_a_word(look, current):
    assert not preprocess(image_of(LOOKS[look]), current).findings


def test_the_scalp_does_not_count(current):
    plain, with_scalp = (preprocess(image_of(UPTAKE + up * SCALP), current) for up in (0, 0.6))
    assert np.abs(with_scalp.volume - plain.volume)[MASK].mean() < 0.015


@pytest.mark.parametrize("by_dicom", [False, True])
def test_a_scan_comes_back_from_the_scanner_with_its_sides(tmp_path, current, by_dicom):
    rng = np.random.default_rng(int(by_dicom))
    original = image_of(UPTAKE * np.where(X < 0, 0.75, 1))
    scan = in_scanner(original, random_pose(rng), rng)
    result = preprocess(write_dicom(scan, tmp_path) if by_dicom else scan, current)
    assert np.abs(result.volume - preprocess(original, current).volume).mean() < 0.025


@pytest.mark.parametrize("voxel_mm", [1.5, 6])
def test_other_grids_show_the_same_brain(brain, current, voxel_mm):
    grid = MNI_GRID.with_voxel_size(voxel_mm)
    volume = preprocess(brain, current.model_copy(update={"grid": grid})).volume
    image = nibabel.Nifti1Image(volume, grid.voxel_to_world)
    assert preprocess(image, current).quality["misalignment_mm"] < 1.5


def test_a_real_template_passes_and_stays_where_it_was_put(real, current):
    result = preprocess(real, current)
    assert not result.findings
    again = preprocess(nibabel.Nifti1Image(result.unmasked, MNI_GRID.voxel_to_world), current)
    assert again.quality["misalignment_mm"] < 0.5


def test_a_refusal_does_not_stop_the_others(tmp_path, brain, current):
    first, second, third = preprocess_all([brain, tmp_path / "gone.nii", brain], current)
    assert "gone.nii" in str(second)
    np.testing.assert_array_equal(first.volume, third.volume)


def test_a_scan_loads_no_slow_library(tmp_path, brain):
    brain.to_filename(tmp_path / "a.nii")
    script = """
import sys
from data_tools.scan.grid import MNI_GRID
from data_tools.scan.preprocess import Preprocessing, preprocess
preprocess(sys.argv[1], Preprocessing(modality="fdg", grid=MNI_GRID, intensity="global_mean"))
print(*{"nilearn", "sklearn", "pandas", "tensorly"} & set(sys.modules))
"""
    assert not subprocess.check_output([sys.executable, "-c", script, tmp_path / "a.nii"]).strip()
