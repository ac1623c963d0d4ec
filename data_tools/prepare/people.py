"""Scans that are, or may be, of one person under several IDs. Each would leak into a test set."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from data_tools.base.findings import Finding
from data_tools.base.parallel import ordered_map
from data_tools.cohort.listing import some_of
from data_tools.cohort.matching import IdFinder
from data_tools.cohort.spelling import normalised, subject_key
from data_tools.prepare.cases import Case
from data_tools.prepare.store import Store
from data_tools.records.seen import SeenScan, SeenScans, is_misfiled, personal_ids
from data_tools.scan.reading.files import scan_name

Item = TypeVar("Item", bound=Hashable)


@dataclass(frozen=True)
class Copies:
    """The accepted scans, and the pairs of them that are copies."""

    scans: dict[int, SeenScan]
    """By position among the cases. Refused scans are not here."""
    pairs: list[tuple[int, int]]


def find_copies(cases: list[Case], store: Store) -> Copies:
    """Compare the records of all the accepted scans."""
    outcomes = {at: c.outcome for at, c in enumerate(cases) if c.outcome and not c.refused_for}

    def describe(at: int) -> SeenScan:
        scan, outcome = cases[at].scan, outcomes[at]
        hashes = outcome.voxels_sha256, outcome.patient_sha256
        return SeenScan.of(scan.subject, scan.path, store.read(outcome).volume, *hashes)

    positions = list(outcomes)
    seen = SeenScans(tuple(ordered_map(describe, positions)))
    pairs = [(positions[one], positions[other]) for one, other in seen.copies()]
    return Copies(dict(zip(positions, seen.scans, strict=True)), pairs)


def refuse_copies(cases: list[Case], copies: Copies) -> list[Case]:
    """Refuse a scan that the cohort has under two subjects, or twice under one."""
    misfiled = [
        (one, other)
        for one, other in copies.pairs
        if cases[one].in_cohort
        and cases[other].in_cohort
        and is_misfiled(copies.scans[one], copies.scans[other])
    ]
    findings = {}
    for group in map(sorted, _joined(misfiled)):
        scans = [copies.scans[at] for at in group]
        names = some_of(f"{scan.subject} ({scan.path})" for scan in scans)
        if len({scan.voxels_sha256 for scan in scans}) == 1:
            problem = f"These scans have identical voxels: {names}."
        else:
            problem = f"These are copies of one scan, rescaled, resampled or smoothed: {names}."
        remedy = "Find out whose scan it is, and replace or remove the duplicates."
        has_one_owner = len({scan.subject for scan in scans}) == 1
        for at in group[1:] if has_one_owner else group:
            findings[at] = Finding(str(cases[at].scan.file), problem, remedy)
    return [
        case.with_findings(findings[at], reason="copy of another scan") if at in findings else case
        for at, case in enumerate(cases)
    ]


def patient_ids(cases: Iterable[Case]) -> dict[str, set[str]]:
    """Give the subjects of each hashed PatientID that stands for one person."""
    return personal_ids((c.scan.subject, c.patient_sha256) for c in cases if not c.refused_for)


def link_members(cases: list[Case], where: str) -> tuple[list[Case], list[Finding]]:
    """Link the cohort's subjects whose scans bear one PatientID, so that they share a fold."""
    members = [case for case in cases if _is_member(case)]
    shared = [subjects for subjects in patient_ids(members).values() if len(subjects) > 1]
    folds_of = {case.scan.subject: case.scan.fold for case in members if case.scan.fold}
    findings = []
    for subjects in _joined(shared):
        problem = f"The scans of {some_of(sorted(subjects))} bear one DICOM PatientID"
        if len({folds_of[subject] for subject in subjects & folds_of.keys()}) > 1:
            remedy = "Give them one fold, so that none is tested on what trained another."
            findings.append(Finding(where, f"{problem}, and are in different folds.", remedy))
        else:
            remedy = "They are kept in one fold. If they are one person, give them one ID."
            findings.append(Finding(where, f"{problem}.", remedy, "advice"))
    links = _links(shared)
    return [_linked(case, links) if case.in_cohort else case for case in cases], findings


def link_pool(cases: list[Case], copies: Copies, where: str) -> tuple[list[Case], list[Finding]]:
    """Give each unlabelled scan that may be a member's that member's ID, and link the rest."""
    pool = [at for at, case in enumerate(cases) if not case.in_cohort]
    repeats = [
        {cases[one].scan.subject, cases[other].scan.subject}
        for one, other in copies.pairs
        if not cases[one].in_cohort and not cases[other].in_cohort
    ]
    repeats += patient_ids(cases[at] for at in pool).values()
    repeats = [subjects for subjects in repeats if len(subjects) > 1]
    links = _links(repeats)

    def person(case: Case) -> str:
        key = subject_key(case.scan.subject)
        return links.get(key, key)

    owners = {person(cases[at]): member for at, member in _owners(cases, copies).items()}
    linked, named = [], []
    for case in cases:
        if case.in_cohort:
            linked.append(case)
        elif member := owners.get(person(case)):
            linked.append(replace(case, scan=replace(case.scan, subject=member)))
            named.append(f"{case.scan.path} ({member})")
        else:
            linked.append(_linked(case, links))
    findings = []
    if named:
        problem = (
            f"{len(named)} unlabelled scan(s) may be of cohort members, going by ID, PatientID, "
            f"file name or image: {some_of(named)}."
        )
        remedy = "They are left out of pretraining. Rename any that are of other people."
        findings.append(Finding(where, problem, remedy, "advice"))
    if repeats:
        groups = some_of(" and ".join(sorted(subjects)) for subjects in _joined(repeats))
        problem = f"Some unlabelled scans are copies of each other or bear one PatientID: {groups}."
        findings.append(Finding(where, problem, "Each such group counts as one person.", "advice"))
    return linked, findings


def _owners(cases: list[Case], copies: Copies) -> dict[int, str]:
    """Name the member whose scan an unlabelled one may be, by its position among the cases."""
    members = [case for case in cases if _is_member(case)]
    by_id = {subject_key(case.scan.subject): case.scan.subject for case in members}
    personal = patient_ids(cases)
    by_patient = {c.patient_sha256: c.scan.subject for c in members if c.patient_sha256 in personal}
    by_image = {}
    for one, other in copies.pairs:  # The cohort's cases come before the pool's.
        if _is_member(cases[one]):
            by_image[other] = cases[one].scan.subject
    # A name that several members' files have, such as pet.nii, is nobody's.
    uses = Counter(map(_file_name, members))
    by_name = {_file_name(c): c.scan.subject for c in members if uses[_file_name(c)] == 1}
    finder = IdFinder(case.scan.subject for case in members)
    owners = {}
    for at, case in enumerate(cases):
        if not case.in_cohort and (
            member := by_id.get(subject_key(case.scan.subject))
            or by_image.get(at)
            or by_patient.get(case.patient_sha256)
            or by_name.get(_file_name(case))
            or min(finder.in_path(Path(case.scan.path.replace("\\", "/"))), default=None)
        ):
            owners[at] = member
    return owners


def _is_member(case: Case) -> bool:
    return case.in_cohort and not case.refused_for


def _file_name(case: Case) -> str:
    return normalised(scan_name(case.scan.file))


def _linked(case: Case, links: dict[str, str]) -> Case:
    return replace(case, linked_to=links.get(subject_key(case.scan.subject)))


def _links(groups: Iterable[Iterable[str]]) -> dict[str, str]:
    """Map the `subject_key` of each subject in a group to the least key that it is joined to."""
    joined = _joined(map(subject_key, group) for group in groups)
    return {key: min(keys) for keys in joined for key in keys}


def _joined(groups: Iterable[Iterable[Item]]) -> list[set[Item]]:
    """Merge the groups that overlap."""
    group_of: dict[Item, set[Item]] = defaultdict(set)
    for group in map(set, groups):
        merged = group.union(*(group_of[item] for item in group))
        group_of.update(dict.fromkeys(merged, merged))
    return list({id(group): group for group in group_of.values()}.values())
