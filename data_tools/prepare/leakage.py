"""Unlabelled scans that may be of cohort members, and so must stay out of pretraining."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

from data_tools.base.findings import Finding
from data_tools.cohort.labels import normalised, subject_key
from data_tools.cohort.listing import some_of
from data_tools.cohort.matching import IdFinder
from data_tools.prepare.cases import Case
from data_tools.prepare.checks import voxels_of
from data_tools.scan.reading.files import scan_name


def _file_name(case: Case) -> str:
    return normalised(scan_name(case.scan.file))


def name_members(labelled: list[Case], unlabelled: list[Case], where: str) -> list[Finding]:
    """Give each unlabelled scan the ID of the member whose it may be; the rest keep their own."""
    by_id = {subject_key(case.scan.subject): case.scan.subject for case in labelled}
    by_voxels = {voxels_of(case): case.scan.subject for case in labelled if voxels_of(case)}
    # A name that several members' files have, such as pet.nii, is nobody's.
    uses = Counter(map(_file_name, labelled))
    by_name = {_file_name(c): c.scan.subject for c in labelled if uses[_file_name(c)] == 1}
    finder = IdFinder(case.scan.subject for case in labelled)
    owners: dict[str, str] = {}
    for case in unlabelled:
        in_path = finder.in_path(Path(case.scan.path.replace("\\", "/")))
        if member := (
            by_id.get(subject_key(case.scan.subject))
            or by_voxels.get(voxels_of(case))
            or by_name.get(_file_name(case))
            or min(in_path, default=None)
        ):
            owners[case.scan.path] = member
            case.scan = replace(case.scan, subject=member)
    if not owners:
        return []
    pairs = some_of(f"{path} ({member})" for path, member in owners.items())
    return [
        Finding(
            where,
            f"{len(owners)} unlabelled scan(s) may be of cohort members, going by ID, file name "
            f"or identical voxels: {pairs}.",
            "They are left out of pretraining. Rename any that are of other people.",
            "advice",
        )
    ]
