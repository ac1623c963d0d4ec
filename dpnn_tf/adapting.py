"""From a model and another hospital's scans to a new model's folder."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from data_tools.base import output
from data_tools.base.findings import Finding, RefusalError, refusal, stop_on_errors
from data_tools.base.progress import Progress
from data_tools.cohort import Cohort, CohortScan, is_control, read_partly_labelled
from data_tools.cohort.listing import some_of
from data_tools.cohort.spelling import subject_key
from data_tools.prepare.pipeline import say_columns
from data_tools.records.seen import SEEN_FILE, SeenScan, SeenScans, patient_sha256
from data_tools.scan.preprocess import preprocess_all
from data_tools.settings import DataSettings
from dpnn_tf.study import overlap
from dpnn_tf.study.evaluation import class_index, with_models_classes
from serving.card import ModelCard
from serving.connection import is_address
from serving.export.adaptation import HEALTHY, UNLABELLED, adapt_parts, refuse_too_few
from serving.export.saved_model import export_model, load_parts
from serving.export.versions import newest_version

MOST_SCANS = 1000
"""They are all held in memory, and a few dozen are enough."""


@dataclass(frozen=True)
class AdaptedModel:
    folder: Path
    card: ModelCard
    refused: tuple[Finding, ...]
    """About the rows and scans that could not be used."""


@dataclass(frozen=True)
class _LocalScan:
    listed: CohortScan
    volume: np.ndarray
    seen: SeenScan


def adapt_model(
    model: Path, source: Path, out: Path, settings: DataSettings, progress: Progress
) -> AdaptedModel:
    """Write ``out/model/<next version>``, and beside it what recognises the scans it has seen."""
    if is_address(model):
        raise refusal(model, "A served model cannot be adapted.", "Give its exported folder.")
    parts = load_parts(newest_version(model))
    card = parts.card
    if card.preprocessing.modality != "fdg":
        problem = "Only FDG models can be adapted, since their scans share one anatomy."
        raise refusal(model, problem, "Train on a cohort that includes the new hospital.")
    cohort = read_partly_labelled(source, with_models_classes(settings, card))
    say_columns(cohort, progress)
    listed = _usable_scans(cohort, source, settings, progress)

    with output.locked_folder(out, "adapt", ["model", SEEN_FILE, overlap.ADAPTATION_FILE]):
        scans, refused = _read(listed, card, settings, progress)
        refused += [finding for row in cohort.refused for finding in row.findings]
        people = _one_scan_each(scans, progress)
        labels = np.array([_label(scan.listed, card) for scan in people], int)
        try:
            adapted = adapt_parts(parts, [scan.volume for scan in people], labels, source)
        except RefusalError as error:
            raise RefusalError(*refused, *error.findings) from None
        if outliers := [people[at].listed.path for at in np.flatnonzero(adapted.outliers).tolist()]:
            progress.say(f"Left out, as very unlike the other scans: {some_of(outliers)}.")
        for remark in adapted.remarks:
            progress.say(remark)
        _remember(model, [scan.seen for scan in scans], out)
        card = adapted.parts.card.model_copy(
            update={"simulated": card.simulated or cohort.simulated}
        )
        export_model(replace(adapted.parts, card=card), adapted.expectation, out / "model")
    return AdaptedModel(out, card, tuple(refused))


def _usable_scans(
    cohort: Cohort, source: Path, settings: DataSettings, progress: Progress
) -> list[CohortScan]:
    """Leave out the other diseases, whose look at home is not known."""
    of_rows = {finding for row in cohort.refused for finding in row.findings}
    general = [finding for finding in cohort.findings if finding not in of_rows]
    stop_on_errors(general)
    for advice in general:
        progress.say(f"Advice: {advice}")
    usable = [s for s in cohort.scans if s.role != "other" or is_control(s.diagnosis, settings)]
    if len(usable) < len(cohort.scans):
        names = {scan.diagnosis for scan in cohort.scans} - {scan.diagnosis for scan in usable}
        count = len(cohort.scans) - len(usable)
        progress.say(f"{count} scans of other diseases are not used: {some_of(sorted(names))}.")
    if len(usable) > MOST_SCANS:
        problem = f"It has {len(usable):,} scans; the limit is {MOST_SCANS:,}."
        raise refusal(source, problem, "Give a part of them. A few dozen are enough.")
    if not cohort.refused:
        refuse_too_few(len(usable), source)
    return usable


def _read(
    listed: Sequence[CohortScan], card: ModelCard, settings: DataSettings, progress: Progress
) -> tuple[list[_LocalScan], list[Finding]]:
    scans: list[_LocalScan] = []
    refused: list[Finding] = []
    results = preprocess_all([scan.file for scan in listed], card.preprocessing, settings.reading)
    with progress.task("Reading scans", len(listed)) as advance:
        for scan, result in zip(listed, results, strict=True):
            if isinstance(result, RefusalError):
                refused += result.findings
            else:
                hashes = result.voxels_sha256, patient_sha256(result.identity)
                seen = SeenScan.of(scan.subject, scan.path, result.volume, *hashes)
                scans.append(_LocalScan(scan, result.volume, seen))
            advance(1)
    return scans, refused


def _one_scan_each(scans: Sequence[_LocalScan], progress: Progress) -> list[_LocalScan]:
    """Keep each person's first scan, and no copy of an earlier one."""
    copies = {later for _, later in SeenScans(tuple(scan.seen for scan in scans)).copies()}
    first_of: dict[str, _LocalScan] = {}
    for position, scan in enumerate(scans):
        if position not in copies:
            first_of.setdefault(subject_key(scan.listed.subject), scan)
    if repeats := len(scans) - len(first_of):
        progress.say(f"Each person counts once, so {repeats} follow-ups or copies are not used.")
    return list(first_of.values())


def _label(scan: CohortScan, card: ModelCard) -> int:
    if scan.role == "class":
        return class_index(scan.diagnosis, card)
    return HEALTHY if scan.role == "other" else UNLABELLED


def _remember(model: Path, seen: Sequence[SeenScan], out: Path) -> None:
    """Save all that any version in ``out`` has seen, in training or in adaptation."""
    earlier = [known for known in map(overlap.seen_by, (model, out)) if known]
    every = [*(scan for known in earlier for scan in known.scans), *seen]
    distinct = {(scan.subject, scan.path, scan.voxels_sha256): scan for scan in every}
    SeenScans(tuple(distinct.values())).save(out)
    record = overlap.AdaptationRecord(knows_training_scans=overlap.knows_training_scans(model))
    record.write(out / overlap.ADAPTATION_FILE)
