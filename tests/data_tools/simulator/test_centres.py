import nibabel as nib
import numpy as np
import pandas as pd
import pytest

from data_tools.base.findings import RefusalError
from data_tools.scan.preprocess import preprocess
from data_tools.scan.settings import PREPROCESSING_VERSION, Preprocessing
from data_tools.simulator import Scanner, Simulator, simulate
from data_tools.simulator.anatomy import CORTICAL, REGIONS
from data_tools.simulator.centres import read_centre
from data_tools.simulator.people import Person
from data_tools.simulator.scans import PET_FWHM_MM


@pytest.fixture(scope="module")
def templates(shared_data):
    return sorted(shared_data.glob("fdg-*/*.nii*"))


@pytest.fixture(scope="module")
def centres(templates):
    return [Simulator(4, template=path) for path in templates]


def voxels(image):
    return nib.as_closest_canonical(image).get_fdata()


def levels(volume, anatomy):
    """Each region's ratio to the cortex."""
    means = pd.Series({name: volume[anatomy.mask(name)].mean() for name in REGIONS})
    return means / volume[anatomy.mask(*CORTICAL)].mean()


def scan_with(simulator, scanner, lowered=(), seed=0):
    """One and the same brain, with some regions lowered by 20%."""
    gains = np.array([[0.8 if name in lowered else 1 for name in REGIONS]] * 2, np.float32)
    person = Person(64, "F", None, gains, brain_seed=seed)
    return voxels(simulator.scan_person(person, np.random.default_rng(0), scanner))


def built_in_levels():
    simulator, scanner = Simulator(4), Scanner("X", PET_FWHM_MM, 0)
    scans = [scan_with(simulator, scanner, seed=seed) for seed in range(20)]
    return levels(np.mean(scans, axis=0), simulator.anatomy)


def test_the_built_in_cerebellum_is_no_brighter_than_the_cortex():
    assert 0.75 < built_in_levels()["cerebellum"] < 1


def test_the_built_in_levels_lie_among_those_of_real_images(centres):
    real = pd.DataFrame([levels(each.centre.uptake, each.anatomy) for each in centres])
    assert built_in_levels().between(real.min() - 0.06, real.max() + 0.06).all()


@pytest.mark.parametrize("region", ["putamen", "midbrain", "cerebellum", "medial frontal"])
def test_a_change_is_as_deep_and_as_blurred_on_a_template_as_on_the_built_in(centres, region):
    def change(simulator, blur_mm):
        scanner = Scanner("X", blur_mm, noise=0)
        healthy = scan_with(simulator, scanner)
        return scan_with(simulator, scanner, [region]) / np.maximum(healthy, 1e-9) - 1

    built_in = Simulator(4)
    inside, brain = built_in.anatomy.mask(region), built_in.anatomy.mask()
    expected = change(built_in, PET_FWHM_MM)
    assert expected[inside].mean() < -0.1
    for centre in centres:
        found = change(centre, centre.scanners[0].blur_fwhm_mm)
        assert found[inside].mean() == pytest.approx(expected[inside].mean(), rel=0.05)
        assert np.abs(found - expected)[brain].max() < 0.04


def test_a_centres_noise_is_what_its_scanner_says(centres):
    simulator = centres[0]
    clean, noisy = (scan_with(simulator, Scanner("X", 4, noise)) for noise in (0, 0.05))
    built_in = [scan_with(Simulator(4), Scanner("X", PET_FWHM_MM, noise)) for noise in (0, 0.05)]
    cortex = simulator.anatomy.mask(*CORTICAL)
    expected = np.std(built_in[1][cortex] / built_in[0][cortex])
    assert np.std(noisy[cortex] / clean[cortex]) == pytest.approx(expected, rel=0.1)


def test_scans_of_every_centre_pass_as_fdg_brains(centres):
    for simulator in centres:
        settings = Preprocessing(
            modality="fdg",
            grid=simulator.grid,
            intensity="global_mean",
            version=PREPROCESSING_VERSION,
        )
        assert not preprocess(simulator.scan("MSA", np.random.default_rng(0)), settings).findings


def test_a_centre_is_fixed_by_its_templates_voxels(templates, centres, tmp_path):
    assert [each.centre.code for each in centres] == ["7c851d", "a9fa22", "e30b7b"]
    blurs_mm = [each.scanners[0].blur_fwhm_mm for each in centres]
    assert blurs_mm == pytest.approx([4.78, 3.34, 3.98], abs=0.01)
    nib.load(templates[0]).to_filename(tmp_path / "renamed.nii")
    assert read_centre(tmp_path / "renamed.nii", centres[0].grid).scanner == centres[0].scanners[0]


def test_the_same_people_come_to_every_centre_under_other_ids(templates, tmp_path):
    counts, anatomy = {"PD": 4, "MSA": 4, "CBD": 4}, Simulator(6).anatomy

    def cohort(name, **centre):
        sheet = pd.read_csv(simulate(tmp_path / name, counts, seed=5, voxel_mm=6, **centre))
        scans = [voxels(nib.load(tmp_path / name / path)) for path in sheet["path"]]
        uptake = np.log([levels(scan, anatomy) for scan in scans])
        return sheet, (uptake - uptake.mean(axis=0)).ravel()

    home, home_uptake = cohort("home")
    away, away_uptake = cohort("away", template=templates[1])
    other, other_uptake = cohort("other", scanners=[Scanner("X", 7, 0.02)])
    person = ["diagnosis", "age", "sex", "duration"]
    for sheet, uptake in ((away, away_uptake), (other, other_uptake)):
        pd.testing.assert_frame_equal(sheet[person], home[person])
        assert np.corrcoef(uptake, home_uptake)[0, 1] > 0.9
    assert not set(home["subject"]) & set(away["subject"])


def test_a_bad_template_is_refused_before_anything_is_written_or_deleted(tmp_path):
    noise = np.random.default_rng(0).random((40, 48, 40), np.float32)
    nib.Nifti1Image(noise, np.diag([4.0, 4, 4, 1])).to_filename(tmp_path / "noise.nii")
    simulate(tmp_path / "old", {"PD": 1}, voxel_mm=6)
    before = sorted(tmp_path.rglob("*"))
    for out, name in (("old", "noise.nii"), ("new", "missing.nii")):
        with pytest.raises(RefusalError, match=name):
            simulate(tmp_path / out, {"PD": 1}, voxel_mm=6, template=tmp_path / name)
    assert sorted(tmp_path.rglob("*")) == before
