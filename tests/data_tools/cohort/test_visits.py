import pytest

from data_tools.cohort.spelling import subject_key
from data_tools.cohort.visits import people_of


@pytest.mark.parametrize("person", ["PD{:02}", "PD_{:02}", "{:03}", "sim7-{:04}", "002_S_{:04}"])
@pytest.mark.parametrize(
    "visits",
    [
        ("{}_baseline", "{}_followup"),
        ("{}", "{} Follow-up 2"),
        ("{}Baseline", "{}FollowUp"),
        ("baseline_{}", "followup_{}"),
        ("{}_visit1", "{}_visit2"),
        ("{}_BL", "{}_FU"),
        ("{}_v1", "{}_v2"),
        ("{}_m00", "{}_m12"),
        ("{}_0m", "{}_24months"),
        ("{}_2019-03-01", "{}_2021-11-30"),
        ("{}_2019", "{}_2021"),
        ("{}_1", "{}_2"),
        ("{}", "{} (2)"),
        ("{}a", "{}b"),
        ("{}_off", "{}_on"),
    ],
)
def test_visits_are_one_person(person, visits):
    people = [person.format(number) for number in (1, 2, 3, 11)]
    expected = {visit.format(name): name for name in people for visit in visits}
    assert people_of(expected, "PD") == expected


def test_visits_of_people_who_go_by_name():
    names = ["anna_baseline", "anna_followup", "bert", "bert_2", "carl_v1", "carl_v2"]
    assert list(people_of(names).values()) == ["anna"] * 2 + ["bert"] * 2 + ["carl"] * 2


@pytest.mark.parametrize("count", [3, 6, 30])
@pytest.mark.parametrize(
    "form",
    [
        *("PD_{:02}", "PD{}", "scan_{:03}", "PD_scan{}", "PD_baseline_{:02}", "PD_visit_{}"),
        *("sim7-{:04}", "site1_{}", "C1_{:02}", "2019_{:03}", "PD_M{:02}", "PD_202101{:02}"),
        *("Bonn_followup_{:02}", "18F_FDG_{}", "T{}", "BL_{:02}", "20210301_{}"),
    ],
)
def test_different_people_stay_apart(form, count):
    names = [form.format(number + 1) for number in range(count)]
    assert len(set(people_of(names, "PD").values())) == count


def test_people_scanned_on_one_day_stay_apart():
    names = ["20210301_anna", "20210301_bert", "20210302_carl"]
    assert list(people_of(names).values()) == names


def test_ids_that_differ_in_the_visit_share_a_key():
    assert subject_key("PD01_baseline") == subject_key("pd1 follow-up") != subject_key("PD02")
