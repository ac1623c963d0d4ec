import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from data_tools.cohort import read_cohort
from data_tools.scan.grid import MNI_GRID
from data_tools.settings import DataSettings
from data_tools.simulator import Scanner, Simulator, simulate
from data_tools.simulator.anatomy import REGIONS, anatomy_on
from data_tools.simulator.deformation import interpolate, misregister


@pytest.mark.parametrize(
    ("point_mm", "region"),
    [
        ((-26, 2, 0), "putamen"),
        ((12, 12, 10), "caudate"),
        ((10, -18, 8), "thalamus"),
        ((0, -26, -32), "pons"),
        ((30, -64, -36), "cerebellum"),
        ((4, 30, 36), "medial frontal"),
        ((-38, -22, 56), "sensorimotor"),
        ((8, -88, 4), "occipital"),
        ((-46, -64, 36), "parietal"),
        ((4, -58, 40), "parietal"),
        ((58, -30, -10), "temporal"),
        ((-40, 8, -32), "temporal"),
        ((38, 0, 4), "other"),
    ],
)
def test_landmarks_lie_in_their_regions(point_mm, region):
    voxel = nib.affines.apply_affine(np.linalg.inv(MNI_GRID.voxel_to_world), point_mm)
    assert anatomy_on(MNI_GRID).mask(region)[tuple(voxel.astype(int))]


def test_each_disease_lowers_its_own_regions():
    simulator, rng = Simulator(voxel_mm=6), np.random.default_rng(0)

    def uptake(diagnosis):
        scans = [nib.as_closest_canonical(simulator.scan(diagnosis, rng)) for _ in range(40)]
        mean = np.mean([scan.get_fdata() / scan.get_fdata().mean() for scan in scans], axis=0)
        return pd.Series({name: mean[simulator.anatomy.mask(name)].mean() for name in REGIONS})

    pd_, msa, psp = map(uptake, ("PD", "MSA", "PSP"))
    assert set((msa / pd_).nsmallest(3).index) == {"putamen", "pons", "cerebellum"}
    assert ((psp / msa)[["thalamus", "caudate", "medial frontal"]] < 0.96).all()


def test_a_scanners_noise_is_what_it_says():
    simulator = Simulator()
    clean, noisy = (
        simulator.scan("PD", np.random.default_rng(0), Scanner("X", 7, noise)).get_fdata()
        for noise in (0, 0.05)
    )
    grey = clean > 0.7 * clean.max()
    assert np.std(noisy[grey] / clean[grey]) == pytest.approx(0.05, rel=0.35)


def test_a_seed_gives_one_cohort_whatever_the_size_of_the_pool(tmp_path):
    def first_scan(name, seed, unlabelled):
        sheet = simulate(tmp_path / name, {"PD": 2, "PSP": 1}, unlabelled, seed, voxel_mm=6)
        assert len(list((tmp_path / name / "unlabelled").iterdir())) == unlabelled
        assert sorted(pd.read_csv(sheet)["diagnosis"]) == ["PD", "PD", "PSP"]
        return nib.load(tmp_path / name / pd.read_csv(sheet)["path"][0]).get_fdata()

    np.testing.assert_array_equal(first_scan("a", 1, 2), first_scan("a", 1, 0))
    assert not np.array_equal(first_scan("a", 1, 0), first_scan("b", 2, 0))


def test_scans_stay_marked_as_simulated_under_a_sheet_kept_elsewhere(tmp_path):
    simulate(tmp_path / "made", {"PD": 1}, voxel_mm=6)
    (tmp_path / "mine.csv").write_text("subject,path,diagnosis\n1,made/scans/sim0-0001.nii.gz,PD")
    assert read_cohort(tmp_path / "mine.csv", DataSettings()).simulated


def test_the_sheet_has_covariates_and_no_duration_for_the_healthy(tmp_path):
    sheet = pd.read_csv(simulate(tmp_path, {"HC": 2, "AD": 1, "CBD": 1}, 1, seed=4, voxel_mm=6))
    assert list(sheet) == ["subject", "path", "diagnosis", "site", "age", "sex", "duration"]
    assert list(sheet["duration"].isna()) == list(sheet["diagnosis"] == "HC")
    assert "nan" not in (tmp_path / "labels.csv").read_text(encoding="utf-8").lower()
    assert sheet["subject"][0] == "sim4-0001"
    assert (tmp_path / "unlabelled" / "pool4-00001.nii.gz").exists()


def test_the_order_of_the_counts_changes_no_byte(tmp_path):
    simulate(tmp_path / "a", {"PD": 2, "HC": 1}, voxel_mm=6)
    simulate(tmp_path / "b", {"HC": 1, "PD": 2}, voxel_mm=6)
    for name in ("labels.csv", "scans/sim0-0002.nii.gz"):
        assert (tmp_path / "a" / name).read_bytes() == (tmp_path / "b" / name).read_bytes()


@given(st.tuples(*[st.integers(1, 45)] * 3), st.integers(0, 1000))
def test_interpolation_matches_scipy_inside_and_outside_the_volume(shape, seed):
    rng = np.random.default_rng(seed)
    volume = rng.random(shape, np.float32)
    coordinates = [rng.uniform(-2, size + 2, shape).astype(np.float32) for size in shape]
    expected = ndimage.map_coordinates(volume, coordinates, order=1, mode="nearest")
    np.testing.assert_allclose(interpolate(volume, coordinates), expected, atol=1e-5)


@pytest.mark.parametrize("warp_mm", [0, 1, 2.5])
def test_the_misregistration_is_as_large_as_stated(warp_mm):
    grid, rng = MNI_GRID.with_voxel_size(6), np.random.default_rng(0)
    x, y, z = (axis[4:-4, 4:-4, 4:-4] for axis in np.broadcast_arrays(*grid.axes_mm()))
    ramp = np.broadcast_to(grid.axes_mm()[0], grid.shape)
    moved = [misregister(ramp, grid, warp_mm, rng)[4:-4, 4:-4, 4:-4] - x for _ in range(200)]
    affine_variance = 1 + 0.01**2 * x**2 + np.radians(1) ** 2 * (y**2 + z**2)
    assert np.std(moved) == pytest.approx(np.sqrt(affine_variance.mean() + warp_mm**2), rel=0.07)
