import nibabel as nib
import numpy as np
import pandas as pd
import pytest

from data_tools.cohort import read_cohort
from data_tools.scan.grid import MNI_GRID
from data_tools.settings import DataSettings
from data_tools.simulator import Scanner, Simulator, simulate
from data_tools.simulator.anatomy import REGIONS, anatomy_on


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
        ((8, -88, 4), "parieto-occipital"),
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
