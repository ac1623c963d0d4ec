import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from data_tools.norms.normal_range import NormalRange
from data_tools.norms.regional import RegionalNorms, find_abnormality, regional_table
from data_tools.norms.surface import surface_peaks, surface_views
from data_tools.norms.uptake import regional_uptake
from data_tools.scan.grid import MNI_GRID
from data_tools.scan.regions import regions
from data_tools.scan.space.template import brain_mask

NAMES = list(map(str, regions()))


def people(rng, count, values=78):
    """Log uptake that falls with age and is correlated between regions, and the ages."""
    ages = rng.uniform(45, 80, count)
    noise = 0.03 * rng.normal(size=(count, values)) + 0.02 * rng.normal(size=(count, 1))
    return noise - 0.004 * (ages[:, None] - 60), ages


def test_z_has_the_tail_of_students_t_test_of_one_person_against_the_controls():
    values, _ = people(np.random.default_rng(0), 13)
    values[0] *= np.linspace(0, 9, 78)
    test = stats.ttest_ind(values[:1], values[1:], alternative="less")
    z = NormalRange.fit(values[1:], [None] * 12).z(values[0], 70)
    assert z == pytest.approx(stats.norm.ppf(test.pvalue), abs=1e-3)


def test_z_with_age_is_that_of_a_regression_with_a_term_for_the_person():
    values, ages = people(np.random.default_rng(1), 16)
    design = np.column_stack([np.arange(16) == 0, np.ones(16), ages])
    terms, squares, *_ = np.linalg.lstsq(design, values)
    t = terms[0] / np.sqrt(squares / 13 * np.linalg.inv(design.T @ design)[0, 0])
    z = NormalRange.fit(values[1:], list(ages[1:])).z(values[0], ages[0])
    assert z == pytest.approx(stats.norm.ppf(stats.t.cdf(t, 13)), abs=1e-3)


@pytest.mark.parametrize("count", [10, 50])
@pytest.mark.parametrize("known", ["all", "none", "the controls'", "most"])
def test_new_healthy_people_are_standard_normal_whichever_ages_are_known(count, known):
    rng, scores = np.random.default_rng(count), []
    for _ in range(300):
        values, ages = people(rng, count + 1, values=8)
        missing = {"all": [], "none": range(count + 1), "the controls'": [0], "most": [1, 2]}[known]
        ages = [None if at in missing else age for at, age in enumerate(ages)]
        scores.append(NormalRange.fit(values[1:], ages[1:]).z(values[0], ages[0]))
    assert abs(np.mean(scores)) < 0.12
    assert np.std(scores) == pytest.approx(1, abs=0.07)


@given(st.integers(0, 10**6), st.integers(11, 30))
def test_removing_a_control_is_fitting_without_it(seed, count):
    values, ages = people(np.random.default_rng(seed), count, values=3)
    ages[1:3] = 45, 80
    removed = NormalRange.fit(values, list(ages)).without(values[0], ages[0])
    refitted = NormalRange.fit(values[1:], list(ages[1:]))
    assert removed.z(values[0], ages[0]) == pytest.approx(refitted.z(values[0], ages[0]))


def test_the_trend_is_held_far_from_the_controls_and_not_learnt_from_a_narrow_span():
    values, _ = people(np.random.default_rng(2), 13)
    normal = NormalRange.fit(values[1:], list(np.linspace(21, 34, 12)))
    assert normal.ages == (20, 35)
    assert normal.z(values[0], 90) == pytest.approx(normal.z(values[0], 45))
    assert normal.z(values[0], 40) != pytest.approx(normal.z(values[0], 45))
    for ages in (list(np.linspace(60, 63, 12)), [60] * 11 + [80]):
        narrow = NormalRange.fit(values[1:], ages)
        assert not narrow.age_products.any()
        assert narrow.z(values[0], 75) == pytest.approx(narrow.z(values[0], None))


def test_at_most_one_healthy_person_in_twenty_is_abnormal_anywhere():
    rng, alarms = np.random.default_rng(3), []
    for _ in range(300):
        values, ages = people(rng, 25)
        norms = RegionalNorms.fit(np.exp(values[:15]), list(ages[:15]))
        for uptake, age in zip(np.exp(values[15:]), ages[15:], strict=True):
            alarms.append(find_abnormality(uptake, norms, age).found)
    assert 0.02 < np.mean(alarms) < 0.06


def test_norms_travel_as_small_json_and_name_the_abnormal_regions():
    values, ages = people(np.random.default_rng(4), 40)
    text = RegionalNorms.fit(np.exp(values), list(ages)).model_dump_json()
    assert len(text) < 10_000
    norms, uptake = RegionalNorms.model_validate_json(text), np.ones(78)
    for name, level in {"left putamen": 0.7, "pons": 0.8, "right cuneus": 1.3}.items():
        uptake[NAMES.index(name)] = level
    found = find_abnormality(uptake, norms, 60)
    assert list(map(str, found.low)) == ["left putamen", "pons"]
    assert list(map(str, found.high)) == ["right cuneus"]
    assert list(map(str, found.asymmetric)) == ["left putamen", "left cuneus"]
    lowest, pons = regional_table(uptake, norms, 60).iloc[:2].itertuples()
    assert (lowest.region, lowest.side) == ("putamen", "left")
    assert lowest.asymmetry == pytest.approx(100 * (0.7 - 1) / 0.85)
    assert lowest.change == pytest.approx(-30, abs=1.5)
    assert lowest.asymmetry_z < -4 and np.isnan(pons.asymmetry)
    with pytest.raises(ValueError, match="need 10 controls"):
        RegionalNorms.fit(np.exp(values[:9]), [None] * 9)


def test_a_loss_on_one_side_is_found_even_where_the_reference_varies_widely():
    rng, uptake = np.random.default_rng(6), np.ones(78)
    values = people(rng, 30)[0] + rng.normal(0, 0.15, (30, 1))
    uptake[NAMES.index("right precuneus")] = 0.75
    found = find_abnormality(uptake, RegionalNorms.fit(np.exp(values), [None] * 30))
    assert found.found and not found.low
    assert list(map(str, found.asymmetric)) == ["right precuneus"]


@pytest.mark.parametrize("voxel_mm", [2.0, 8.0])
def test_uptake_depends_on_neither_the_units_nor_what_lies_outside_the_brain(voxel_mm):
    grid = MNI_GRID.with_voxel_size(voxel_mm)
    assert regional_uptake(np.where(brain_mask(grid), 7.0, 99.0), grid) == pytest.approx(1, 1e-3)
    volume = np.random.default_rng(5).random(grid.shape)
    assert regional_uptake(volume, grid, "pons")[NAMES.index("pons")] == 1


def test_each_surface_view_shows_its_own_hemisphere_facing_as_it_says():
    x, y, z = np.broadcast_arrays(*MNI_GRID.axes_mm())
    for view in surface_views(MNI_GRID):
        rows, columns = np.nonzero(view.outline)
        seen_x, seen_y, seen_z = (axis.take(view.voxels[0]) for axis in (x, y, z))
        rightwards = {"A": seen_y, "P": -seen_y, "R": seen_x}[view.sides[1]]
        assert np.corrcoef(columns, rightwards)[0, 1] > 0.999
        assert np.corrcoef(-rows, seen_y if "above" in view.name else seen_z)[0, 1] > 0.999
        if "above" not in view.name:
            assert ((x.take(view.voxels) < 0) == ("left" in view.name)).all()
            assert (np.median(np.abs(seen_x)) < 6) == ("medial" in view.name)


def test_the_surface_shows_the_cortex_and_not_the_depths():
    x, y, z = MNI_GRID.axes_mm()
    lateral = len(surface_views(MNI_GRID)[0].facing)
    for centre, is_seen in ((-56, True), (-26, False)):
        spot = (x - centre) ** 2 + (y + 20) ** 2 + (z - 20) ** 2 < 25
        assert surface_peaks(spot, MNI_GRID)[:lateral].any() == is_seen
