"""What can only be seen in the cohort as a whole: small classes and confounds."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence

import numpy as np
from scipy.special import chdtrc

from data_tools.base.findings import Finding
from data_tools.cohort.listing import some_of
from data_tools.cohort.spelling import normalised, subject_key
from data_tools.prepare.cases import Case

_SIGNIFICANCE = 0.01


def check_classes(cases: list[Case], named: Sequence[str], folds: int, where: str) -> list[Finding]:
    """Check that there are two classes or more, and that every fold can have each of them."""
    people: dict[str, dict[str, str]] = defaultdict(dict)
    folds_of = defaultdict(set)
    for case in cases:
        if label := case.scan.diagnosis:
            people[label][case.linked_to or subject_key(case.scan.subject)] = case.scan.subject
            if case.scan.fold:
                folds_of[label].add(case.scan.fold)
    present = set(map(normalised, people))
    if missing := [name for name in named if normalised(name) not in present]:
        problem = f"No usable scan has the diagnosis {' or '.join(missing)}."
        remedy = "Correct the spelling, take it out of data.classes, or set data.class_map."
        return [Finding("data.classes", problem, remedy)]
    if len(people) < 2:
        problem = f"Two or more classes are needed, and it has {some_of(people) or 'none'}."
        return [Finding(where, problem, "Check the diagnoses.")]

    problems = {}
    for label, members in sorted(people.items()):
        names = some_of(sorted(members.values()))
        if len(folds_of[label]) == 1:
            problem = f"All of class {label!r} ({names}) is in one fold."
            problems[label] = problem, "Spread it over the folds"
        elif not folds_of[label] and len(members) < folds:
            problem = f"Class {label!r} has {len(members)} subject(s) ({names}), "
            problem += f"too few for {folds} folds."
            problems[label] = problem, "Correct the label, or use fewer folds"
    large = sorted(people.keys() - problems.keys())
    leave_out = ""
    if len(large) >= 2:
        classes = ",".join(large)
        leave_out = f"To keep it as none of the classes: `--set 'data.classes=[{classes}]'`. "
    return [
        Finding(
            where,
            problem,
            f"{remedy}. {leave_out}To merge it into a class: "
            f"`--set 'data.class_map={{{label}: CLASS}}'`.",
        )
        for label, (problem, remedy) in problems.items()
    ]


def check_confounds(cases: list[Case], where: str) -> list[Finding]:
    """Name what predicts the diagnosis, since a model may learn that and not the disease."""
    factors: dict[str, Callable[[Case], str]] = {
        "site": lambda case: case.scan.site or "no site",
        "bounding box": lambda case: case.source.matrix if case.source else "",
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
    """Return the p-value of Pearson's chi-squared test."""
    labels = sorted({label for tally in tallies for label in tally})
    if len(labels) < 2:
        return 1.0
    observed = np.array([[tally[label] for label in labels] for tally in tallies])
    expected = np.outer(observed.sum(axis=1), observed.sum(axis=0)) / observed.sum()
    freedom = (len(tallies) - 1) * (len(labels) - 1)
    return float(chdtrc(freedom, ((observed - expected) ** 2 / expected).sum()))
