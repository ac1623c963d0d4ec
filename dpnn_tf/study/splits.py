"""Which scans train, stop and test each fold. Every split keeps a subject's scans together."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from data_tools.base.findings import Finding, refusal, stop_on_errors
from data_tools.records.index import Index, ScanEntry
from dpnn_tf.config import StudySettings
from dpnn_tf.methods.folds import Fold
from dpnn_tf.training.scans import PretrainingScans, Scans

SMALLEST_SHARED_POOL = 50
"""Fewer unlabelled scans than this are joined by each fold's training scans."""
_POOL_VALIDATION_PARTS = 10


def make_folds(index: Index, settings: StudySettings) -> list[Fold]:
    """Split a cohort. The same cohort and settings give the same folds to every method."""
    rng = np.random.default_rng(settings.seed)
    tests = _test_sets(index.labelled, settings, rng)
    extras = _assign(index.others + index.undiagnosed, tests, settings)
    pool = index.pretraining_pool
    shared = None
    if len({scan.subject for scan in pool}) >= SMALLEST_SHARED_POOL:
        held_out = _deal(pool, _POOL_VALIDATION_PARTS, rng)[0]
        shared = PretrainingScans("pretraining", _without(pool, held_out), held_out)

    trainings = {label: _without(index.labelled, test) for label, test in tests.items()}
    stop_on_errors(
        finding
        for label, training in trainings.items()
        for finding in _missing_classes(label, training, index.classes)
    )
    folds = []
    for number, (label, training) in enumerate(trainings.items(), start=1):
        parts = _deal(training, settings.inner_folds, rng)
        inner = tuple((_without(training, part), part) for part in parts)
        name = f"fold-{number}"
        own = PretrainingScans(f"{name}/pretraining", inner[0][0] + pool, inner[0][1])
        test = tests[label] + extras[label]
        others = _without(index.others, test)
        folds.append(Fold(name, label, training, test, inner, shared or own, others))
    return folds


def _test_sets(scans: Scans, settings: StudySettings, rng: np.random.Generator) -> dict[str, Scans]:
    if settings.split == "site":
        column, labels = "site", [scan.site for scan in scans]
    elif any(scan.fold for scan in scans):
        column, labels = "fold", [scan.fold for scan in scans]
    else:
        return {str(n): part for n, part in enumerate(_deal(scans, settings.folds, rng), start=1)}
    if not all(labels) or len(set(labels)) < 2:
        raise refusal(
            f"the {column} column",
            f"To test on each {column} in turn, every scan needs one, and there must be two.",
            "Complete the sheet and run `dpnn prepare` again.",
        )
    # A subject scanned at two sites is tested at both, and trains neither fold.
    return {
        name: tuple(scan for scan, label in zip(scans, labels, strict=True) if label == name)
        for name in sorted(set(map(str, labels)), key=lambda name: (len(name), name))
    }


def _assign(scans: Scans, tests: dict[str, Scans], settings: StudySettings) -> dict[str, Scans]:
    """Give each scan that is of no class a fold to be tested in.

    It is the fold that tests its person, or else that of its site or fold column, or else a random
    one. The folds of the classes do not depend on these scans.
    """
    rng = np.random.default_rng([settings.seed, 1])
    dealt = zip(tests, _deal(scans, len(tests), rng), strict=False)
    at_random = {scan: label for label, part in dealt for scan in part}
    of_patients = {scan.person: label for label, test in tests.items() for scan in test}
    assigned: dict[str, list[ScanEntry]] = {label: [] for label in tests}
    for scan in scans:
        stated = scan.site if settings.split == "site" else scan.fold
        if scan.person in of_patients:
            assigned[of_patients[scan.person]].append(scan)
        elif stated in tests:
            assigned[str(stated)].append(scan)
        else:
            assigned[at_random[scan]].append(scan)
    return {label: tuple(part) for label, part in assigned.items()}


def _deal(scans: Scans, parts: int, rng: np.random.Generator) -> list[Scans]:
    """Shuffle the subjects, sort them by class and deal them out like cards."""
    by_id = sorted(scans, key=lambda scan: scan.subject)
    diagnosis = {scan.person: scan.diagnosis or "" for scan in by_id}
    names = list(diagnosis)
    order = sorted((names[at] for at in rng.permutation(len(names))), key=diagnosis.__getitem__)
    hands = [set(order[start::parts]) for start in range(min(parts, len(order)))]
    return [tuple(scan for scan in scans if scan.person in hand) for hand in hands]


def _without(scans: Scans, held_out: Scans) -> Scans:
    people = {scan.person for scan in held_out}
    return tuple(scan for scan in scans if scan.person not in people)


def _missing_classes(label: str, training: Scans, classes: Sequence[str]) -> list[Finding]:
    subjects = Counter({scan.subject: scan.diagnosis for scan in training}.values())
    return [
        Finding(
            f"fold {label}",
            f"Its training set has {subjects[name]} subjects with {name}, and needs at least 2.",
            "Spread that class over more folds or sites.",
        )
        for name in classes
        if subjects[name] < 2
    ]
