import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from data_tools.records.factorisation import left_right_profiles, target_map


@given(st.integers(0, 1000))
def test_the_target_is_the_leading_singular_map_with_a_positive_sum(seed):
    volume = np.random.default_rng(seed).normal(0.2, 1, (7, 9, 5)).astype(np.float32)
    _, values, maps = np.linalg.svd(volume.reshape(7, -1).astype(float))
    expected = (values[0] * maps[0] * np.sign(maps[0].sum())).reshape(9, 5, 1)
    np.testing.assert_allclose(target_map(volume), expected, atol=1e-4)


def test_empty_and_low_rank_volumes_give_finite_answers():
    assert not target_map(np.zeros((7, 9, 5), np.float32)).any()
    flat = np.ones((7, 9, 5), np.float32)
    np.testing.assert_allclose(target_map(flat), np.sqrt(7), rtol=1e-6)
    profiles = left_right_profiles(flat, 4)
    np.testing.assert_allclose(profiles.T @ profiles, np.eye(4), atol=1e-5)


def test_signs_survive_noise_in_a_symmetric_brain(brain):
    volume = brain.get_fdata()
    volume = volume + volume[::-1]
    noise = np.random.default_rng(0).normal(0, 0.01 * volume.mean(), (4, *volume.shape))
    first, *others = (left_right_profiles(volume + n, 4) for n in noise)
    for profiles in others:
        assert ((first * profiles).sum(axis=0) > 0.99).all()
