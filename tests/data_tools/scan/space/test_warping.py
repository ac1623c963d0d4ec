import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from nibabel.affines import apply_affine, from_matvec
from scipy import ndimage
from scipy.spatial.transform import Rotation

from data_tools.scan.grid import Grid
from data_tools.scan.space.warping import warp
from data_tools.scan.volume import Volume

GRID = Grid(shape=(21, 23, 19), voxel_mm=2.0, origin_mm=(-20, -22, -18))
SHAPE = (42, 40, 36)


def random_affine(seed, voxel_mm):
    rng = np.random.default_rng(seed)
    linear = Rotation.from_quat(rng.normal(size=4)).as_matrix() * voxel_mm
    return from_matvec(linear, -linear @ SHAPE / 2 + rng.uniform(-2, 2, 3))


def point_source(shape, voxel_to_world):
    """8 mm wide at half its height, on a background of 1."""
    points_mm = apply_affine(voxel_to_world, np.moveaxis(np.indices(shape), 0, -1))
    return np.float32(1 + 0.5 ** (((points_mm - (3, -2, 1)) ** 2).sum(axis=-1) / 4**2))


@given(st.integers(0, 1000))
def test_a_point_source_keeps_its_place_and_sharpness_in_any_pose(seed):
    affine = random_affine(seed, (2, 2.1, 2.2))
    # Linear interpolation takes up to 0.13 off the peak.
    values, _ = warp(Volume(point_source(SHAPE, affine), affine), GRID)
    np.testing.assert_allclose(values, point_source(GRID.shape, GRID.voxel_to_world), atol=0.05)


@given(st.integers(0, 1000))
def test_zeros_and_the_end_of_the_scan_are_marked_and_dim_nothing(seed):
    affine = random_affine(seed, (1.2, 1.5, 1.3))
    voxels = np.ones(SHAPE, np.float32)
    voxels[10:20, :, 12:] = 0
    values, has_data = warp(Volume(voxels, affine), GRID)
    to_voxel = np.linalg.solve(affine, GRID.voxel_to_world)
    nearest = ndimage.affine_transform(
        voxels, to_voxel, output_shape=GRID.shape, order=0, mode="grid-constant"
    )
    assert np.mean(has_data != nearest) < 1e-3
    np.testing.assert_allclose(values[has_data], 1, atol=0.03)


def test_finer_voxels_are_averaged():
    voxels = np.random.default_rng(0).normal(10, 1, (60, 60, 60)).astype(np.float32)
    values, _ = warp(Volume(voxels, from_matvec(np.eye(3), (-30, -30, -30))), GRID)
    assert values.mean() == pytest.approx(10, abs=0.02)
    assert values.std() == pytest.approx(8**-0.5, rel=0.3)
