import nibabel
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from nibabel.affines import from_matvec
from nibabel.processing import resample_from_to
from scipy.spatial.transform import Rotation

from data_tools.scan.grid import Grid
from data_tools.scan.intensity import scale_intensity
from data_tools.scan.resampling import resample
from data_tools.scan.volume import Volume, grid_covering


@given(seed=st.integers(0, 1000), degrees=st.sampled_from([0, 0, 17]))
def test_interpolation_agrees_with_nibabel(seed, degrees):
    rng = np.random.default_rng(seed)
    voxels = rng.random((16, 18, 14), np.float32)
    linear = Rotation.from_euler("z", degrees, degrees=True).as_matrix() * (-2, 2.5, 3)
    affine = from_matvec(linear, -linear @ (8, 9, 7) + rng.integers(-8, 8, 3) / 4)
    grid = Grid(shape=(5, 7, 6), voxel_mm=2.0, origin_mm=(-4, -6, -6))
    image = nibabel.Nifti1Image(voxels, affine)
    expected = resample_from_to(image, (grid.shape, grid.voxel_to_world), order=1).get_fdata()
    actual = resample(Volume.from_stored(voxels, affine), grid)
    np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_coarser_voxels_are_block_means():
    voxels = np.random.default_rng(0).random((8, 12, 16), np.float32)
    volume = Volume.from_stored(voxels, np.eye(4))
    expected = voxels.reshape(2, 4, 3, 4, 4, 4).mean(axis=(1, 3, 5))
    np.testing.assert_allclose(resample(volume, grid_covering(*volume.box_mm, 4)), expected, 1e-5)


@pytest.mark.parametrize("degrees", [0, 25])
def test_a_one_voxel_lesion_is_not_sampled_away(degrees):
    voxels = np.zeros((30, 34, 26), np.float32)
    voxels[13, 18, 11] = 1
    affine = from_matvec(Rotation.from_euler("x", degrees, degrees=True).as_matrix())
    volume = Volume.from_stored(voxels, affine)
    total = resample(volume, grid_covering(*volume.box_mm, 4)).sum() * 4**3
    assert total == pytest.approx(1, abs=0.2)


@given(st.integers(0, 1000), st.sampled_from(["global_mean", "magnitude"]), st.floats(-9, 9))
def test_scaling_follows_spm_forgets_units_and_can_be_repeated(seed, rule, exponent):
    volume = np.random.default_rng(seed).normal(1, 1, (5, 7, 6)).astype(np.float32)
    values = np.abs(volume) if rule == "magnitude" else volume
    scaled = scale_intensity(volume * np.float32(10**exponent), rule)
    np.testing.assert_allclose(scaled, volume / values[values > values.mean() / 8].mean(), 1e-5)
    np.testing.assert_allclose(scale_intensity(scaled, rule), scaled, 1e-5)
    assert not scale_intensity(0 * volume, rule).any()
    assert scale_intensity(volume, "none") is volume
