import dataclasses

import nibabel as nib
import numpy as np
import pytest
from scipy import ndimage

from data_tools.scan.grid import MNI_GRID, Grid
from data_tools.scan.intensity import scale_intensity
from data_tools.scan.preprocess import preprocess_all
from data_tools.scan.settings import Preprocessing
from data_tools.simulator.scans import SCANNERS, Scanner, Simulator
from serving.export.reference import fit_reference

GRID = MNI_GRID.with_voxel_size(4.0)
SMALL = Grid(shape=(6, 7, 5), voxel_mm=1.0, origin_mm=(0, 0, 0))


def simulate(count, seed, scanners=SCANNERS):
    simulator, rng = Simulator(4.0), np.random.default_rng(seed)
    images = (
        simulator.scan(("PD", "MSA", "PSP")[n % 3], rng, scanners[n % len(scanners)])
        for n in range(count)
    )
    return [
        scale_intensity(np.float32(nib.as_closest_canonical(i).dataobj), "global_mean")
        for i in images
    ]


def flagged(reference, volumes):
    return np.mean([(reference.distances(v) > reference.limits).any() for v in volumes])


@pytest.fixture(scope="module")
def training():
    return simulate(60, seed=0)


@pytest.fixture(scope="module")
def fresh():
    return simulate(60, seed=1)


@pytest.fixture(scope="module", params=[12, 60])
def reference(request, training):
    return fit_reference(iter(training[: request.param]), GRID, range(request.param))


def test_ordinary_new_scans_are_answered(reference, fresh):
    assert flagged(reference, fresh) <= 1 / 60


def test_other_scanners_are_mostly_answered(reference):
    others = [Scanner("soft", 11.0, 0.03), Scanner("sharp", 5.0, 0.04), Scanner("noisy", 6.5, 0.08)]
    assert flagged(reference, simulate(15, seed=2, scanners=others)) <= 0.2


def cold_lesion(volume):
    x, y, z = GRID.axes_mm()
    return volume * np.where((x + 45) ** 2 + (y + 20) ** 2 + (z - 20) ** 2 < 25**2, 0.3, 1)


@pytest.mark.parametrize(
    "spoil",
    [
        cold_lesion,
        lambda volume: ndimage.shift(volume, (0, 3, 0), order=0),
        lambda volume: volume[:, ::-1],
        lambda volume: volume[:, :, ::-1],
        np.ones_like,
        lambda volume: volume.max() - volume,
    ],
    ids=["cold lesion", "shifted 12 mm", "front to back", "upside down", "uniform", "negative"],
)
def test_spoilt_scans_are_flagged(reference, fresh, spoil):
    assert flagged(reference, [scale_intensity(spoil(v), "global_mean") for v in fresh[:10]]) == 1


def test_repeating_subjects_scans_changes_nothing(training):
    once = fit_reference(training[:12], GRID, range(12))
    order = np.random.default_rng(0).permutation([*range(12)] * 3)
    thrice = fit_reference((training[n] for n in order), GRID, order * 10)
    np.testing.assert_allclose(thrice.mean, np.mean(training[:12], axis=0), atol=1e-5)
    np.testing.assert_allclose(thrice.spread, once.spread, rtol=1e-4)
    np.testing.assert_allclose(thrice.limits, once.limits, rtol=0.1)


def test_a_lesion_that_one_subject_has_leaves_no_trace():
    volumes = np.zeros((15, *SMALL.shape), np.float32)
    volumes[:, :2] = np.random.default_rng(0).uniform(1, 2, (15, 2, 7, 5))
    here, there = volumes.copy(), volumes.copy()
    here[:4, 5, 1, 1] = there[:4, 5, 5, 3] = 1
    groups = [0, 0, 0, 0, *range(1, 12)]
    first, second = (fit_reference(cohort, SMALL, groups) for cohort in (here, there))
    for name in ("mean", "centre", "spread", "nuisance"):
        np.testing.assert_allclose(getattr(first, name), getattr(second, name), atol=1e-6)


@pytest.mark.parametrize("level", [0.0, 1.0, 1e20])
def test_identical_volumes_give_a_finite_reference(level):
    volumes = np.full((12, *SMALL.shape), level, np.float32)
    reference = fit_reference(volumes, SMALL, range(12))
    for name, value in dataclasses.asdict(reference).items():
        assert name == "smoothers" or np.isfinite(value).all()
    assert flagged(reference, volumes) == 0


def test_real_lesion_masks_are_answered(shared_data):
    paths = sorted((shared_data / "stroke" / "unlabelled").glob("*.nii*"))[:200]
    settings = Preprocessing(modality="generic", grid=GRID, intensity="magnitude")
    masks = [scan.volume for scan in preprocess_all(paths, settings)]
    rates = []
    for start in range(0, 200, 40):
        reference = fit_reference(masks[:start] + masks[start + 40 :], GRID, range(160))
        rates.append(flagged(reference, masks[start : start + 40]))
    assert np.mean(rates) <= 0.015
    assert flagged(reference, [np.zeros(GRID.shape)]) == 0
    assert flagged(reference, [np.float32(np.indices(GRID.shape)[0] < 20)]) == 1
