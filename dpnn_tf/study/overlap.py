"""Whether an evaluated cohort shares scans or people with what a model has seen, or with itself."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import ClassVar

from data_tools.base.findings import Finding, refusal, stop_on_errors
from data_tools.base.schema import Stored
from data_tools.cohort.listing import some_of
from data_tools.records.index import PreparedData
from data_tools.records.seen import (
    SEEN_FILE,
    Pair,
    SeenScan,
    SeenScans,
    is_misfiled,
    patient_sha256,
    personal_ids,
)
from dpnn_tf.study.description import DESCRIPTION_FILE, StudyDescription
from serving.predictor import Prediction

ADAPTATION_FILE = "adaptation.json"

_WHERE = "the cohort"
_IF_OTHER_PEOPLE = "Remove them or, if other people have the same IDs, pass --ids-coincide."
_ADAPTED_TOO = "Scans that the model was adapted with count as training data."


class AdaptationRecord(Stored):
    """What an adapted model's folder says of the scans in its `SEEN_FILE`."""

    KIND: ClassVar[str] = "adapted model"

    knows_training_scans: bool


def save_training_scans(data: PreparedData, run: Path) -> None:
    """Keep in a run's folder what recognises the scans that it trains and pretrains on."""
    index = data.index
    # Format 1 left FDG scans near MNI space unregistered, so a copy would now land elsewhere.
    is_comparable = index.format_version > 1 or index.preprocessing.modality != "fdg"
    if is_comparable and not (run / SEEN_FILE).exists():
        SeenScans.of_prepared(data, index.labelled + index.others + index.pretraining_pool).save(
            run
        )


def seen_by(model: Path) -> SeenScans | None:
    """Load what a model has seen, from its folder or the one whose ``model`` or ``model/1`` it is.

    An export gives None, and a run of release 0.1.0 its IDs and hashes without fingerprints.
    """
    for folder in _folders_around(model):
        if (folder / SEEN_FILE).is_file():
            return SeenScans.load(folder)
        if (folder / DESCRIPTION_FILE).is_file():
            run = StudyDescription.read(folder / DESCRIPTION_FILE)
            subjects = [SeenScan(subject=subject) for subject in run.subjects]
            hashes = [SeenScan(voxels_sha256=sha256) for sha256 in run.voxels_sha256]
            return SeenScans((*subjects, *hashes))
    return None


def knows_training_scans(model: Path) -> bool:
    """Tell whether `seen_by` covers the training data, and not only an adaptation's scans."""
    for folder in _folders_around(model):
        if (folder / ADAPTATION_FILE).is_file():
            return AdaptationRecord.read(folder / ADAPTATION_FILE).knows_training_scans
        if (folder / DESCRIPTION_FILE).is_file():
            return True
    return False


def _folders_around(model: Path) -> list[Path]:
    given = model.resolve()
    return [given, *(folder.parent for folder in (given, given.parent) if folder.name == "model")]


def seen_scan(subject: str, path: str, answer: Prediction) -> SeenScan:
    """Describe a scan from its answer, which was made with ``keep_volume``."""
    if answer.volume is None:
        return SeenScan(subject, path)
    hashes = answer.voxels_sha256 or "", patient_sha256(answer.identity)
    return SeenScan.of(subject, path, answer.volume, *hashes)


def stop_on_shared_ids(training: SeenScans, subjects: Iterable[str]) -> None:
    """Refuse a cohort with a training subject's ID. This needs no scan to be read."""
    if shared := training.shared_subjects(subjects):
        problem = f"It overlaps the training data in {len(shared)} subject IDs: {some_of(shared)}."
        raise refusal(_WHERE, problem, f"{_IF_OTHER_PEOPLE} {_ADAPTED_TOO}")


def check_scans(
    training: SeenScans | None, cohort: Sequence[SeenScan], *, ids_coincide: bool
) -> list[Finding]:
    """Refuse copies and training patients, and return what is only advice."""
    found, findings = (training or SeenScans(())).overlap(cohort), []
    if copies := _named(found.copies):
        problem = f"It overlaps the training data in {len(copies)} scans, which are copies: "
        findings.append(
            Finding(_WHERE, f"{problem}{some_of(copies)}.", f"Remove them. {_ADAPTED_TOO}")
        )
    if not ids_coincide and (patients := _named(found.patients)):
        problem = f"{len(patients)} scans bear the DICOM PatientID of a training scan: "
        findings.append(Finding(_WHERE, f"{problem}{some_of(patients)}.", _IF_OTHER_PEOPLE))
    for one, other in found.repeats:
        if is_misfiled(one, other):
            names = f"{one.subject} ({one.path}) and {other.subject} ({other.path})"
            problem = f"These are copies of one scan, which would be scored twice: {names}."
            findings.append(Finding(_WHERE, problem, "Find out whose it is, and remove the other."))
    for subjects in personal_ids((scan.subject, scan.patient_sha256) for scan in cohort).values():
        if len(subjects) > 1:
            problem = f"The scans of {some_of(sorted(subjects))} bear one DICOM PatientID."
            remedy = "If they are one person, give them one ID."
            findings.append(Finding(_WHERE, problem, remedy, "advice"))
    if training and training.exact_copies_only:
        problem = "This run keeps no fingerprints, so only exact copies of its scans can be found."
        remedy = "To find rescaled and resampled ones too, prepare and train in new folders."
        findings.append(Finding("the model", problem, remedy, "advice"))
    stop_on_errors(findings)
    return findings


def _named(pairs: Iterable[Pair]) -> list[str]:
    """Name each of the cohort's scans once, with the training subject where that is known."""
    subject_of = {new.path: old.subject for new, old in pairs}
    return [f"{path} ({subject})" if subject else path for path, subject in subject_of.items()]
