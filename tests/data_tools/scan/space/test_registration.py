import nibabel
import numpy as np
import pytest
from nibabel.affines import from_matvec
from scipy.spatial.transform import Rotation

from data_tools.scan.space import template
from data_tools.scan.space.fit import Fit, displacement_mm
from data_tools.scan.space.registration import register
from data_tools.scan.volume import Volume
from tests.synthetic.brains import LOOKS, UPTAKE, image_of
from tests.synthetic.poses import brain_share, in_scanner, random_pose, stripped


def registered(image, target=None):
    return register(Volume.from_stored(image.get_fdata(), image.affine), target).mni_to_scan


def error_mm(image, truth, target=None):
    return displacement_mm(np.linalg.solve(truth, registered(image, target)))


def test_the_shipped_tissue_maps_are_nilearns():
    for name, expected in template.tissue_from_nilearn().items():
        np.testing.assert_allclose(255 * getattr(template.tissue(), name), expected, atol=1.01)


def test_the_brain_mask_keeps_the_tissue_and_little_else():
    mask, tissue = template.brain_mask(template.TEMPLATE_GRID), template.tissue()
    assert tissue.grey[mask].sum() / tissue.grey.sum() > 0.9
    assert tissue.white[mask].sum() / tissue.white.sum() > 0.99
    assert tissue.brain[mask].mean() > 0.85


def test_a_mirrored_map_is_no_head():
    assert Fit(np.diag([0.9, 1.1, 1, 1]), explained=0.95).is_head_sized
    assert not Fit(np.diag([-0.9, 1.1, 1, 1]), explained=0.95).is_head_sized


@pytest.mark.parametrize(("seed", "look"), list(enumerate(LOOKS)))
def test_a_known_pose_is_found_whatever_the_disease(seed, look):
    rng = np.random.default_rng(seed)
    pose = random_pose(rng)
    assert error_mm(in_scanner(image_of(LOOKS[look]), pose, rng), pose) < 1


@pytest.mark.parametrize("degrees", [(45, 0, 0), (-45, 0, 0), (30, -30, 30)])
def test_a_real_head_is_found_however_it_lies(real, degrees):
    pose = from_matvec(Rotation.from_euler("xyz", degrees, degrees=True).as_matrix(), (9, 80, -700))
    scan = in_scanner(real, pose, np.random.default_rng(0))
    assert error_mm(scan, pose @ registered(real)) < 0.7


def test_a_skull_strip_hardly_moves_a_real_head(real):
    whole = registered(real)
    assert error_mm(stripped(real, brain_share(real, whole) > 0.4), whole) < 1


def test_a_scan_is_registered_to_the_template_that_is_given():
    elsewhere = from_matvec(np.diag([0.96, 0.96, 1]), (2, -3, 0))
    image = image_of(UPTAKE)
    moved = Volume.from_stored(image.get_fdata(), elsewhere @ image.affine)
    assert error_mm(image, np.linalg.inv(elsewhere), template.template_from(moved)) < 0.5


@pytest.mark.parametrize("slices", [80, 400])
def test_the_brain_is_found_above_a_body_with_a_hot_bladder(slices):
    body = np.zeros((110, 100, 400), np.float32)
    body[15:95, 25:75, :320] = 0.8
    body[42:68, 35:65, 320:350] = 0.8
    body[45:65, 40:60, 100:118] = 60
    body[35:75, 26:74, 350:385] = image_of(UPTAKE).get_fdata()
    affine = from_matvec(4 * np.eye(3), (0, 0, -900))
    to_template = np.linalg.inv(template.TEMPLATE_GRID.voxel_to_world)
    truth = affine @ from_matvec(np.eye(3), (35, 26, 350)) @ to_template
    assert (
        error_mm(nibabel.Nifti1Image(body, affine).slicer[:, :, body.shape[2] - slices :], truth)
        < 0.5
    )
