import nibabel
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from nibabel.affines import from_matvec
from nibabel.processing import resample_to_output, smooth_image
from scipy import ndimage

from data_tools.records.fingerprints import find_copies, fingerprint
from data_tools.records.seen import SeenScan, SeenScans
from data_tools.scan.grid import MNI_GRID
from data_tools.scan.preprocess import preprocess
from data_tools.scan.settings import PREPROCESSING_VERSION, Preprocessing
from data_tools.simulator import Simulator
from tests.synthetic.dicom import write_dicom
from tests.synthetic.poses import in_scanner, random_pose

FDG = Preprocessing(
    modality="fdg", grid=MNI_GRID, intensity="global_mean", version=PREPROCESSING_VERSION
)


def copies_among(volumes):
    return find_copies(np.stack([fingerprint(np.float32(volume)) for volume in volumes]))


@pytest.fixture(scope="module")
def brains():
    simulator = Simulator()
    images = [simulator.scan("PD", np.random.default_rng(seed)) for seed in range(6)]
    affine = from_matvec(np.eye(3), [90, 0, 0]) @ images[0].affine
    images = [nibabel.Nifti1Image(image.get_fdata(dtype=np.float32), affine) for image in images]
    return images[0], [preprocess(image, FDG).volume for image in images]


@pytest.mark.parametrize("change", ["resampled", "smoothed", "posed", "DICOM"])
def test_a_changed_copy_is_found_in_a_small_cohort(brains, tmp_path, change):
    (image, volumes), rng = brains, np.random.default_rng(0)
    copy = {
        "resampled": lambda: resample_to_output(image, 3, order=1),
        "smoothed": lambda: smooth_image(image, 5),
        "posed": lambda: in_scanner(image, random_pose(rng), rng),
        "DICOM": lambda: write_dicom(image, tmp_path),
    }[change]()
    assert copies_among([*volumes, preprocess(copy, FDG).volume]) == [(0, 6)]


@given(st.integers(0, 999), st.integers(2, 30), st.sampled_from([0.01, 0.1, 1.0]))
def test_people_who_differ_in_noise_and_a_shared_lesion_alone_are_no_copies(seed, count, noise):
    rng = np.random.default_rng(seed)
    template = 10 + 10 * ndimage.gaussian_filter(rng.normal(size=(20, 24, 18)), 1)
    volumes = template + rng.normal(0, noise, (count, *template.shape))
    volumes[:2, 3:9, 5:12, 4:9] *= 0.3
    assert copies_among(volumes) == []
    assert copies_among([*volumes, volumes[1] * rng.uniform(1e-6, 1e6)]) == [(1, count)]


def test_small_and_empty_masks_are_no_copies():
    masks = np.zeros((8, 40, 48, 34))
    masks[2:4, 20, 20, 20] = 1
    masks[4, 10:13, 10:13, 10:13] = masks[5, 10:13, 10:13, 10:14] = 1
    masks[6], masks[7] = 3, 5
    assert copies_among(masks) == []


def test_saved_scans_find_their_copies_and_patients_in_a_cohort(tmp_path):
    volumes = np.random.default_rng(0).random((8, 10, 12, 9), np.float32)

    def scan(name, volume, patient=""):
        return SeenScan.of(name, f"{name}.nii", volume, f"hash of {name}", patient)

    trained = [scan(f"t0{n}", volumes[n], f"id {n}") for n in range(5)]
    SeenScans((SeenScan(voxels_sha256="hash of e"), *trained)).save(tmp_path)
    seen = SeenScans.load(tmp_path)
    cohort = [scan("a", volumes[3] * 9), scan("b", volumes[5], "id 1"), scan("e", volumes[7])]
    found = seen.overlap([*cohort, scan("c", volumes[6]), scan("d", volumes[6] / 9)])

    def names(pairs):
        return {(one.subject, other.subject) for one, other in pairs}

    assert names(found.copies) == {("a", "t03"), ("e", "")}
    assert (names(found.patients), names(found.repeats)) == ({("b", "t01")}, {("c", "d")})
    assert (seen.shared_subjects(["T1", "x"]), seen.exact_copies_only) == (["T1"], True)
