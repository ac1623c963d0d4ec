from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest
import tensorflow as tf
from scipy import ndimage
from scipy.spatial.distance import mahalanobis

from data_tools.scan.grid import MNI_GRID, Grid
from data_tools.scan.intensity import scale_intensity
from data_tools.scan.preprocess import preprocess_all
from data_tools.scan.regions import regional_means
from data_tools.scan.settings import Preprocessing
from data_tools.scan.space.template import brain_mask
from data_tools.simulator import SCANNERS, Simulator
from data_tools.simulator.diseases import CHANGE_PERCENT, as_fractions
from data_tools.simulator.people import draw_person
from serving.export.gates import regions
from serving.export.gates.regions import RegionalGate
from serving.export.gates.voxels import VoxelGate
from serving.export.statistics import mean_scan
from tests.synthetic.exports import sample_of

GRID = MNI_GRID.with_voxel_size(4.0)
SMALL = Grid(shape=(6, 7, 5), voxel_mm=1.0, origin_mm=(0, 0, 0))
CLASSES = ("PD", "MSA", "PSP")


def volume_of(image):
    return scale_intensity(np.float32(nib.as_closest_canonical(image).dataobj), "global_mean")


def simulate(count, seed, diagnoses=CLASSES):
    simulator, rng = Simulator(4.0), np.random.default_rng(seed)
    labels = np.arange(count) % len(diagnoses)
    scans = [simulator.scan(diagnoses[at], rng, SCANNERS[n % 2]) for n, at in enumerate(labels)]
    return np.array([volume_of(scan) for scan in scans]), labels


def fitted(kind, volumes, labels, people=None, others=None, grid=GRID):
    patients = sample_of(volumes, kind, grid, labels, people)
    return kind.fit(patients, others or patients.select(np.zeros(0, int)), grid)


def declined(gate, volumes, labels, grid=GRID):
    features = gate.features(tf.constant(np.float32(volumes)), grid)
    distances = gate.distances(features, np.broadcast_to(labels, len(volumes)))
    return np.mean((distances.numpy() > gate.limits).any(axis=1))


@pytest.fixture(scope="module")
def training():
    return simulate(180, seed=0)


@pytest.fixture(scope="module")
def fresh():
    return simulate(90, seed=1)


@pytest.fixture(scope="module")
def gate(training):
    return fitted(RegionalGate, *training)


@pytest.mark.parametrize("kind", [RegionalGate, VoxelGate])
@pytest.mark.parametrize("size", [12, 180])
def test_ordinary_new_scans_pass(training, fresh, kind, size):
    assert declined(fitted(kind, *(each[:size] for each in training)), *fresh) <= 0.06


def cold_lesion(volume):
    x, y, z = GRID.axes_mm()
    return volume * np.where((x + 45) ** 2 + (y + 20) ** 2 + (z - 20) ** 2 < 25**2, 0.3, 1)


SPOILT = {
    "cold lesion": cold_lesion,
    "shifted 12 mm": lambda volume: ndimage.shift(volume, (0, 3, 0), order=0),
    "front to back": lambda volume: volume[:, ::-1],
    "upside down": lambda volume: volume[:, :, ::-1],
    "uniform": np.ones_like,
    "negative": lambda volume: volume.max() - volume,
}


@pytest.mark.parametrize(
    ("kind", "size"), [(RegionalGate, 30), (RegionalGate, 180), (VoxelGate, 12), (VoxelGate, 180)]
)
def test_spoilt_scans_are_declined(training, fresh, kind, size):
    gate = fitted(kind, *(each[:size] for each in training))
    for name, spoil in SPOILT.items():
        volumes = [scale_intensity(spoil(volume), "global_mean") for volume in fresh[0][:9]]
        assert declined(gate, volumes, fresh[1][:9]) == 1, name


@pytest.mark.parametrize(("pattern", "label"), [("MSA-C", 1), ("MSA-P", 1), ("PSP", 2)])
def test_the_most_severe_disease_passes_as_its_own_class_alone(gate, pattern, label):
    simulator, rng, volumes = Simulator(4.0), np.random.default_rng(2), []
    disease = np.float32(1 + 2.2 * as_fractions(CHANGE_PERCENT[pattern]))
    for _ in range(15):
        person = draw_person("HC", rng)
        patient = replace(person, gains=person.gains * disease)
        volumes.append(volume_of(simulator.scan_person(patient, rng, SCANNERS[0])))
    assert declined(gate, volumes, label) <= 0.2
    assert declined(gate, volumes, 0) >= 0.8


def test_examples_of_another_disease_teach_the_gate_to_decline_it(training, fresh, gate):
    examples, new = simulate(20, 3, ["AD"]), simulate(30, 4, ["AD"])
    others = sample_of(examples[0], RegionalGate, GRID, examples[1])
    taught = fitted(RegionalGate, *training, others=others)
    assert declined(taught, *new) >= max(0.7, declined(gate, *new) + 0.2)
    assert declined(taught, *fresh) <= 0.15
    assert not len(fitted(RegionalGate, *training, others=others.select(range(4))).other_means)


def test_features_and_distances_are_scipys(gate, fresh):
    volumes = fresh[0][:5]
    features = gate.features(tf.constant(volumes), GRID)
    np.testing.assert_allclose(features[:, :78], regional_means(volumes, GRID), rtol=1e-4)
    unforgiving = replace(gate, worsening=0 * gate.worsening)
    precision = gate.whitening[1] @ gate.whitening[1].T
    expected = [
        mahalanobis(uptake, gate.class_means[1], precision) / np.sqrt(78)
        for uptake in regions.relative_to_cortex(features).numpy()
    ]
    np.testing.assert_allclose(unforgiving.distances(features, [1] * 5)[:, 1], expected, rtol=1e-3)


def test_a_small_cohorts_covariance_does_not_span_its_scans():
    residuals = np.random.default_rng(0).normal(size=(20, 78))
    whitening = regions._whitening(residuals)
    covariance = np.linalg.inv(whitening @ whitening.T)
    assert np.linalg.matrix_rank(covariance[:39, 39:], tol=1e-8) == 2


@pytest.mark.parametrize("kind", [RegionalGate, VoxelGate])
def test_repeating_peoples_scans_changes_nothing(training, kind):
    volumes, labels = (each[:12] for each in training)
    order = np.random.default_rng(0).permutation([*range(12)] * 3)
    once, thrice = (
        fitted(kind, volumes, labels),
        fitted(kind, volumes[order], labels[order], [*order]),
    )
    for name, array in once.arrays().items():
        np.testing.assert_allclose(thrice.arrays()[name], array, rtol=1e-3, atol=1e-5)
    np.testing.assert_allclose(mean_scan(volumes[order], order, GRID), volumes.mean(0), atol=1e-5)


def test_a_lesion_that_one_person_has_leaves_no_trace():
    volumes = np.zeros((15, *SMALL.shape), np.float32)
    volumes[:, :2] = np.random.default_rng(0).uniform(1, 2, (15, 2, 7, 5))
    here, there = volumes.copy(), volumes.copy()
    here[:4, 5, 1, 1] = there[:4, 5, 5, 3] = 1
    people = [0, 0, 0, 0, *range(1, 12)]
    first, second = (
        fitted(VoxelGate, cohort, np.array(people) % 2, people, grid=SMALL)
        for cohort in (here, there)
    )
    for name in ("centre", "spread", "forgiven"):
        ours, theirs = (getattr(gate, name).reshape(-1, *SMALL.shape) for gate in (first, second))
        np.testing.assert_allclose(ours[:, 5], theirs[:, 5], atol=1e-5)
    assert not mean_scan(here, np.array(people), SMALL)[5].any()


@pytest.mark.parametrize("level", [0.0, 1.0, 1e20])
def test_identical_volumes_give_a_finite_gate(level):
    volumes = np.full((12, *SMALL.shape), level, np.float32)
    gate = fitted(VoxelGate, volumes, np.arange(12) % 2, grid=SMALL)
    assert all(np.isfinite(array).all() for array in gate.arrays().values())
    assert declined(gate, volumes, 0, SMALL) == 0


def test_real_lesion_masks_pass(shared_data):
    paths = sorted((shared_data / "stroke" / "unlabelled").glob("*.nii*"))[:200]
    settings = Preprocessing(modality="generic", grid=GRID, intensity="magnitude")
    masks = [scan.volume for scan in preprocess_all(paths, settings)]
    rates = []
    for start in range(0, 200, 40):
        gate = fitted(VoxelGate, masks[:start] + masks[start + 40 :], np.arange(160) % 2)
        rates.append(declined(gate, masks[start : start + 40], 0))
    assert np.mean(rates) <= 0.015
    assert declined(gate, [np.zeros(GRID.shape)], 0) == 0
    assert declined(gate, [np.indices(GRID.shape)[0] < 20], 0) == 1


def test_other_centres_scans_and_templates_are_declined_as_every_class(shared_data):
    """These two centres are the most alike of the three."""
    home, away = (
        next((shared_data / name).glob("*.nii*")) for name in ("fdg-turku", "fdg-dellarosa")
    )
    mask, rng, labels = brain_mask(GRID), np.random.default_rng(0), np.arange(200) % 3
    simulators = [Simulator(4.0, template=template) for template in (home, away)]
    training, others = (
        [volume_of(simulator.scan(CLASSES[label], rng)) * mask for label in labels[:count]]
        for simulator, count in zip(simulators, (200, 20), strict=True)
    )
    gate = fitted(RegionalGate, training, labels)
    assert declined(gate, others, labels[:20]) >= 0.9
    assert declined(gate, [simulators[1].centre.uptake * mask] * 3, [0, 1, 2]) == 1
