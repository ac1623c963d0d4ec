"""From a cohort's controls or classes, through the card, to the patient page."""

from types import SimpleNamespace

import numpy as np
import pytest

from data_tools.norms.uptake import regional_uptake
from data_tools.scan.settings import Preprocessing
from data_tools.scan.space.template import TEMPLATE_GRID
from data_tools.settings import DataSettings
from dpnn_tf.study.model_card import regional_norms, regional_ranges
from serving.card import Adaptation, ModelCard
from serving.intake import Picture
from tests.dpnn_tf.reports.answers import CARD, answer, write
from tests.dpnn_tf.reports.looking import rows
from tests.synthetic.brains import CEREBELLUM, UPTAKE, X

FDG = Preprocessing(modality="fdg", grid=TEMPLATE_GRID, intensity="global_mean")
LEFT_CEREBELLAR_LOSS = np.where(CEREBELLUM & (X < 0), 0.7, 1)


def brain(seed):
    return np.float32(UPTAKE * np.random.default_rng(seed).normal(1, 0.2, UPTAKE.shape))


def scans(diagnosis, count, first=0):
    return tuple(
        SimpleNamespace(diagnosis=diagnosis, person=f"{diagnosis}{seed}", seed=seed)
        for seed in range(first, first + count)
    )


def cohort_of(labelled, others=(), preprocessing=FDG):
    index = SimpleNamespace(
        labelled=labelled,
        others=others,
        classes=tuple(dict.fromkeys(scan.diagnosis for scan in labelled)),
        settings=DataSettings(),
        preprocessing=preprocessing,
    )
    return SimpleNamespace(index=index, read=lambda scan: SimpleNamespace(volume=brain(scan.seed)))


def page_of(volume, folder, card_changes, **changes):
    card = CARD.model_copy(update={"preprocessing": FDG, **card_changes})
    card = ModelCard.parse(card.model_dump_json(), "the card")
    changes |= {"picture": Picture(volume, FDG.grid), "attribution": volume - UPTAKE}
    return write(folder, answer(volume=volume, **changes), card=card)[0]


def test_norms_count_people_whether_or_not_controls_are_a_class():
    patients, controls = scans("PD", 12, first=50), scans("HC", 10)
    as_a_class = regional_norms(cohort_of(patients + controls))
    assert (as_a_class.count, as_a_class.ages) == (10, None)
    assert as_a_class == regional_norms(cohort_of(patients, controls + scans("AD", 3)))
    assert regional_norms(cohort_of(patients, controls[:9] * 2)) is None
    generic = cohort_of(patients + controls, preprocessing=CARD.preprocessing)
    assert (regional_norms(generic), regional_ranges(generic)) == (None, {})


def test_ranges_are_a_mean_and_an_sd_of_five_people_or_more():
    labelled = scans("PD", 6) + scans("PSP", 4, first=10) * 2
    ranges = regional_ranges(cohort_of(labelled, scans("HC", 5) + scans("AD", 9)))
    assert {name: group.people for name, group in ranges.items()} == {"PD": 6, "HC": 5}
    uptakes = [regional_uptake(brain(seed), TEMPLATE_GRID) for seed in range(6)]
    np.testing.assert_allclose(ranges["PD"].mean, np.mean(uptakes, axis=0), atol=1e-4)
    np.testing.assert_allclose(ranges["PD"].sd, np.std(uptakes, axis=0, ddof=1), atol=1e-4)


@pytest.fixture(scope="module")
def norms():
    return regional_norms(cohort_of(scans("HC", 20)))


def test_the_page_says_first_whether_and_where_a_scan_is_abnormal(norms, tmp_path, visit):
    healthy = visit(page_of(brain(99), tmp_path / "healthy", {"norms": norms}))
    assert healthy.locator("h2").first.inner_text() == "No region is outside the normal range"
    ill = visit(page_of(brain(99) * LEFT_CEREBELLAR_LOSS, tmp_path / "ill", {"norms": norms}))
    assert ill.locator("h2").first.inner_text().startswith("Low uptake")
    ill.click("#against-controls summary")
    assert rows(ill, "#regions")[1][:2] == ["Cerebellum", "left"]


def test_an_unfamiliar_scan_is_compared_only_after_a_caution(norms, tmp_path, visit):
    file = page_of(brain(99), tmp_path, {"norms": norms}, status="indeterminate", unlikeness=2)
    said = visit(file).inner_text("main")
    assert said.index("No answer") < said.index("on their scanner") < said.index("No region")


def test_another_hospitals_norms_are_not_used(norms, tmp_path, visit):
    adapted = Adaptation(people=30, labelled=0, healthy=0, shares={}, limit_factors=(1,))
    page = visit(page_of(brain(99), tmp_path, {"norms": norms, "adaptation": adapted}))
    assert page.locator("#finding, #regions").count() == 0
    assert page.is_visible("#no-regions")


def test_without_controls_a_familiar_scan_is_set_beside_each_class(tmp_path, visit):
    card = {"regional_ranges": regional_ranges(cohort_of(scans("PD", 20)))}
    volume = brain(99) * LEFT_CEREBELLAR_LOSS
    page = visit(page_of(volume, tmp_path / "familiar", card))
    _, value, usual = next(r for r in rows(page, "#deep-ranges") if r[0] == "Left cerebellum")
    assert float(value) / float(usual[:4]) == pytest.approx(0.72, abs=0.05)
    assert page.locator("tr", has_text="Left cerebellum").locator(".outside").count() == 1
    declined = page_of(volume, tmp_path / "declined", card, status="indeterminate", unlikeness=2)
    assert visit(declined).locator(".ranges").count() == 0
