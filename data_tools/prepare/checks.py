"""What can only be seen in the cohort as a whole: copies, small classes and confounds."""

from collections import Counter, defaultdict
from collections.abc import Callable

import numpy as np
from scipy.special import chdtrc

from data_tools.base.findings import Finding
from data_tools.cohort import CohortScan
from data_tools.cohort.listing import some_of
from data_tools.prepare.cases import Case

_SIGNIFICANCE = 0.01


def voxels_of(case: Case) -> str | None:
    """What identifies a scan's owner. Uniform volumes, such as empty masks, identify nobody."""
    outcome = case.outcome
    return outcome.voxels_sha256 if outcome and not outcome.uniform else None


def mark_copies(cases: list[Case]) -> None:
    """Refuse identical voxels under two subjects: one would be tested on what trained the other."""
    alike = defaultdict(list)
    for case in cases:
        if not case.refused and (voxels := voxels_of(case)):
            alike[voxels].append(case)
    for group in (group for group in alike.values() if len(group) > 1):
        names = some_of(f"{case.scan.subject} ({case.scan.path})" for case in group)
        several_owners = len({case.scan.subject for case in group}) > 1
        for case in group if several_owners else group[1:]:
            case.findings.append(
                Finding(
                    str(case.scan.file),
                    f"These scans have identical voxels: {names}.",
                    "Find out whose scan it is, and replace or remove the duplicates.",
                )
            )


def check_classes(scans: list[CohortScan], folds: int, where: str) -> list[Finding]:
    subjects, folds_of = defaultdict(set), defaultdict(set)
    for scan in scans:
        if scan.diagnosis and scan.role == "class":
            subjects[scan.diagnosis].add(scan.subject)
            folds_of[scan.diagnosis].update([scan.fold] if scan.fold else [])
    if len(subjects) < 2:
        problem = f"Two or more classes are needed, and it has {some_of(subjects) or 'none'}."
        return [Finding(where, problem, "Check the diagnoses.")]
    findings = []
    for label, members in sorted(subjects.items()):
        if len(folds_of[label]) == 1:
            problem = f"All of class {label!r} ({some_of(sorted(members))}) is in one fold."
            findings.append(Finding(where, problem, "Spread each class over the folds."))
        elif not folds_of[label] and len(members) < folds:
            findings.append(
                Finding(
                    where,
                    f"Class {label!r} has {len(members)} subject(s) ({some_of(sorted(members))}), "
                    f"too few for {folds} folds.",
                    "Correct the label, remove the rows, use fewer folds, or merge it into "
                    f"another class: `--set 'data.class_map={{{label}: OTHER}}'`.",
                )
            )
    return findings


def check_confounds(cases: list[Case], where: str) -> list[Finding]:
    """A model can learn whatever predicts the diagnosis, and then fails elsewhere."""
    factors: dict[str, Callable[[Case], str]] = {
        "site": lambda case: case.scan.site or "no site",
        "bounding box": lambda case: case.matrix,
        "registration route": lambda case: case.route,
    }
    findings = []
    for name, level_of in factors.items():
        seen = {(case.scan.subject, level_of(case), case.scan.diagnosis) for case in cases}
        levels: dict[str, Counter[str]] = defaultdict(Counter)
        for _, level, diagnosis in sorted(seen):
            levels[level][diagnosis] += 1
        if len(levels) > 1 and _chance_if_independent(list(levels.values())) < _SIGNIFICANCE:
            counts = [
                f"{level} has " + " + ".join(f"{n} {label}" for label, n in tally.most_common())
                for level, tally in sorted(levels.items(), key=lambda item: -item[1].total())
            ]
            findings.append(
                Finding(
                    where,
                    f"The {name} predicts the diagnosis: {some_of(counts, 6)}.",
                    f"A model may learn the {name} and not the disease. Balance the classes "
                    "across it, or test on an outside cohort.",
                    "advice",
                )
            )
    return findings


def _chance_if_independent(tallies: list[Counter[str]]) -> float:
    """The p-value of Pearson's chi-squared test."""
    labels = sorted({label for tally in tallies for label in tally})
    if len(labels) < 2:
        return 1.0
    observed = np.array([[tally[label] for label in labels] for tally in tallies])
    expected = np.outer(observed.sum(axis=1), observed.sum(axis=0)) / observed.sum()
    freedom = (len(tallies) - 1) * (len(labels) - 1)
    return float(chdtrc(freedom, ((observed - expected) ** 2 / expected).sum()))
