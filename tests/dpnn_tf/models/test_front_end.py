import numpy as np
import pytest
from scipy import ndimage

from data_tools.scan.grid import MNI_GRID
from data_tools.simulator.anatomy import anatomy_on
from dpnn_tf.models.standardising import DampAsymmetry, Realign, Standardise


def adapted(layer, samples):
    layer.build(samples.shape)
    layer.adapt(samples)
    return layer


@pytest.mark.parametrize(
    ("change", "kept"),
    [
        (lambda brain, _: ndimage.shift(brain, (0.3, -0.3, 0.2), mode="nearest"), (0, 0.3)),
        (lambda brain, _: 1.1 * ndimage.gaussian_filter(brain, 0.6, mode="nearest"), (0, 0.3)),
        (lambda brain, putamen: brain * (1 - 0.2 * putamen), (0.75, 1.1)),
    ],
    ids=["shift", "blur and gain", "disease"],
)
def test_realigning_removes_the_scanners_part_and_keeps_a_disease(change, kept):
    anatomy = anatomy_on(MNI_GRID.with_voxel_size(4))
    brain = ndimage.gaussian_filter(anatomy.uptake, 0.8, mode="nearest")
    changed = change(brain, ndimage.gaussian_filter(anatomy.mask("putamen") * 1.0, 0.8))
    rest = adapted(Realign(), brain[None])(changed[None].astype("f4"))[0] - brain
    inside = anatomy.mask()
    assert (
        kept[0] < np.linalg.norm(rest[inside]) / np.linalg.norm((changed - brain)[inside]) < kept[1]
    )


def test_standardising_does_not_depend_on_the_cohorts_units_and_survives_empty_data():
    samples = np.random.default_rng(0).normal(size=(9, 6, 7, 8)).astype("f4")
    plain, large = (adapted(Standardise(False), samples * k)(samples * k) for k in (1, 1e6))
    np.testing.assert_allclose(plain, large, atol=1e-4)
    np.testing.assert_allclose(np.mean(plain, axis=0), 0, atol=1e-4)
    assert np.isfinite(adapted(Standardise(False), 0 * samples)(samples)).all()


def test_asymmetry_is_damped_along_the_left_right_axis():
    damped = DampAsymmetry(0.5)(np.float32([4, 1, 0]).reshape(1, 1, 1, 3))
    np.testing.assert_allclose(np.ravel(damped), [3, 1, 1])


def test_the_exported_mean_does_not_outline_one_patients_lesion():
    masks = np.zeros((9, 12, 7, 8), "f4")
    masks[:5, 0], masks[0, 11] = 1, 1
    mean = adapted(Standardise(False), masks).mean.numpy()
    assert mean[0].all() and not mean[8:].any()


def test_windows_at_every_third_voxel_realign_as_those_at_every_voxel_do():
    brain = ndimage.gaussian_filter(anatomy_on(MNI_GRID.with_voxel_size(4)).uptake, 0.8)[None]
    moved = ndimage.shift(brain, (0, 0.3, -0.3, 0.2), mode="nearest").astype("f4")
    every, third = (adapted(Realign(step), brain)(moved) for step in (1, 3))
    assert np.linalg.norm(third - every) < 0.02 * np.linalg.norm(moved - brain)
