from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from data_tools.base.findings import RefusalError
from data_tools.records.index import Index, ScanEntry
from dpnn_tf.config import StudySettings
from dpnn_tf.study.splits import make_folds

UNUSED = {"source_sha256": "", "voxels_sha256": "", "shard": "", "offset": 0, "length": 0}


def scan(subject, diagnosis=None, visit=0, **columns):
    path = f"{subject}-{visit}-{diagnosis}"
    return ScanEntry(subject=subject, path=path, diagnosis=diagnosis, **columns, **UNUSED)


def index_of(labelled, unlabelled=(), **extras):
    classes = tuple(sorted({s.diagnosis for s in labelled}))
    groups = {"labelled": labelled, "unlabelled": unlabelled, **extras}
    scans = {name: tuple(group) for name, group in groups.items()}
    return Index.model_construct(counts=dict.fromkeys(classes, 0), **scans)


def subjects(*groups):
    return {scan.subject for group in groups for scan in group}


@given(
    sizes=st.lists(st.integers(5, 23), min_size=2, max_size=4),
    pool=st.sampled_from([0, 7, 60]),
    seed=st.integers(0, 99),
)
def test_folds_are_stratified_and_no_subject_leaks(sizes, pool, seed):
    labelled = [
        scan(f"{c}-{n}", str(c), visit)
        for c, size in enumerate(sizes)
        for n in range(size)
        for visit in range(1 + n % 3)
    ]
    also_unlabelled = [scan(s.subject) for s in labelled[::4]]
    index = index_of(labelled, [*also_unlabelled, *(scan(f"u{n}") for n in range(pool))])
    folds = make_folds(index, StudySettings(seed=seed))

    assert Counter(s for fold in folds for s in fold.test) == Counter(labelled)
    for name in index.classes:
        counts = [len({s.subject for s in fold.test if s.diagnosis == name}) for fold in folds]
        assert max(counts) - min(counts) <= 1
    for fold in folds:
        pretraining = fold.pretraining
        seen = subjects(fold.training, pretraining.training, pretraining.validation)
        assert not seen & subjects(fold.test)
        assert {f"u{n}" for n in range(pool)} <= seen
        assert not subjects(pretraining.training) & subjects(pretraining.validation)
        for training, validation in fold.inner:
            assert Counter(training + validation) == Counter(fold.training)
            assert not subjects(training) & subjects(validation)
    assert len({fold.pretraining for fold in folds}) == (1 if pool == 60 else 5)


def test_folds_do_not_depend_on_the_order_of_the_rows():
    labelled = [scan(str(n), "ab"[n % 2]) for n in range(20)]
    one, other = (
        make_folds(index_of(rows), StudySettings()) for rows in (labelled, labelled[::-1])
    )
    assert [subjects(fold.test) for fold in one] == [subjects(fold.test) for fold in other]


def test_the_sheets_own_folds_are_used():
    labelled = [scan(str(n), "ab"[n % 2], fold=["10", "2", "../x"][n % 3]) for n in range(12)]
    folds = make_folds(index_of(labelled), StudySettings())
    assert [(f.name, f.label) for f in folds] == [
        ("fold-1", "2"),
        ("fold-2", "10"),
        ("fold-3", "../x"),
    ]
    assert all({s.fold for s in fold.test} == {fold.label} for fold in folds)


def test_leaving_a_site_out_also_leaves_out_its_subjects_scans_elsewhere():
    labelled = [scan(str(n), "ab"[n % 2], site="XY"[n // 6]) for n in range(12)]
    index = index_of([*labelled, scan("0", "a", visit=1, site="Y")])
    for fold in make_folds(index, StudySettings(split="site")):
        assert {s.site for s in fold.test} == {fold.label}
        assert "0" not in subjects(fold.training)


@pytest.mark.parametrize(
    ("site_of", "message"),
    [(lambda n: "XY"[n % 2], "0 subjects with a"), (lambda n: None, "every scan needs one")],
)
def test_folds_that_cannot_be_trained_are_refused(site_of, message):
    labelled = [scan(str(n), "ab"[n % 2], site=site_of(n)) for n in range(12)]
    with pytest.raises(RefusalError, match=message):
        make_folds(index_of(labelled), StudySettings(split="site"))


def test_an_id_that_lost_its_zeros_stays_with_its_twin():
    labelled = [scan(f"{n:{width}}", "ab"[n % 2]) for n in range(20) for width in ("03", "")]
    for fold in make_folds(index_of(labelled, [scan("07")]), StudySettings()):
        assert not set(map(int, subjects(fold.test))) & set(map(int, subjects(fold.training)))
        assert "07" not in subjects(fold.pretraining.training)


@given(st.integers(0, 99), st.sampled_from(["subject", "site"]))
def test_scans_of_no_class_are_tested_once_by_a_fold_that_never_saw_their_person(seed, split):
    labelled = [scan(str(n), "ab"[n % 2], site="XY"[n // 10]) for n in range(20)]
    others = [scan(f"o{n // 2}", "HC", n, site="XYZ"[n % 3]) for n in range(14)]
    undiagnosed = [scan(name, "unknown", site="Y") for name in ("3", "o1", "new")]
    settings = StudySettings(seed=seed, split=split)
    folds = make_folds(index_of(labelled, others=others, undiagnosed=undiagnosed), settings)
    assert Counter(s for fold in folds for s in fold.test) == Counter(
        labelled + others + undiagnosed
    )
    for fold, plain in zip(folds, make_folds(index_of(labelled), settings), strict=True):
        assert (fold.training, fold.inner) == (plain.training, plain.inner)
        assert not subjects(fold.test) & subjects(fold.training, fold.others)
