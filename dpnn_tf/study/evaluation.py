"""A trained model on a labelled outside cohort. Refused scans are counted, not hidden."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

from data_tools.base import output
from data_tools.base.findings import Finding, RefusalError, refusal, stop_on_errors
from data_tools.base.progress import Progress
from data_tools.base.tables import write_table
from data_tools.cohort import Cohort
from data_tools.cohort.labels import normalised
from data_tools.cohort.listing import some_of
from data_tools.records.seen import SeenScans
from data_tools.settings import ReadingOptions
from dpnn_tf.study import overlap
from dpnn_tf.study.context import Cuts, StudyContext
from dpnn_tf.study.description import DESCRIPTION_FILE, RESULT_NAMES, StudyDescription
from dpnn_tf.study.maps import MapCollector
from dpnn_tf.study.metrics import METRICS_FILE, compute_metrics
from dpnn_tf.study.predictions import PREDICTIONS_FILE, predictions_table, probability_columns
from serving.card import ModelCard
from serving.predictor import Predictor


def evaluate_cohort(
    predictor: Predictor,
    cohort: Cohort,
    training: SeenScans | None,
    out: Path,
    *,
    reading: ReadingOptions,
    ids_coincide: bool,
    cuts: Cuts,
    progress: Progress,
) -> None:
    """Score the cohort in ``out``. Without ``training``, as for an export, overlap is unchecked."""
    classes = predictor.card.classes
    of_rows = {finding for row in cohort.refused for finding in row.findings}
    stop_on_errors(finding for finding in cohort.findings if finding not in of_rows)
    labels = _match_classes(cohort, classes)
    if training and not ids_coincide:
        overlap.stop_on_shared_ids(training, [scan.subject for scan in cohort.scans])
    description = _describe(predictor.card, cohort, training, cuts)

    with output.locked_folder(out, "evaluate", RESULT_NAMES):
        earlier = (
            StudyDescription.read(out / DESCRIPTION_FILE)
            if (out / DESCRIPTION_FILE).exists()
            else description
        )
        if earlier.data_sha256 != description.data_sha256:
            raise refusal(
                out,
                "This folder holds the evaluation of another model or cohort.",
                "Choose another --out.",
            )
        rows: list[dict[str, object]] = []
        collector, seen = MapCollector(), []
        answers = predictor.predict([scan.file for scan in cohort.scans], reading, explain=True)
        with progress.task("Evaluating", len(labels)) as advance:
            for scan, label, answer in zip(cohort.scans, labels, answers, strict=True):
                probabilities = list(answer.probabilities.values())
                if answer.volume is not None:
                    seen.append(overlap.seen_scan(scan.subject, scan.path, answer))
                    arrays = {name: getattr(answer, name) for name in MapCollector.ARRAYS}
                    collector.add(len(rows), label, probabilities, arrays)
                listed = {"subject": scan.subject, "path": scan.path, "site": scan.site}
                rows.append(
                    {name: getattr(answer, name) for name in ("predicted", "status", "message")}
                    | dict(zip(probability_columns(classes), probabilities, strict=False))
                    | {"diagnosis": classes[label], "covariates": scan.covariates, **listed}
                )
                advance(1)
        for advice in overlap.check_scans(training, seen, ids_coincide=ids_coincide):
            progress.say(f"Advice: {advice}")
        table = predictions_table(rows + _refused_rows(cohort), classes)
        if all(refused := table["status"] == "refused"):
            pairs = table.loc[refused, ["path", "message"]].to_numpy()
            raise RefusalError(*(Finding(path, message, "") for path, message in pairs))
        metrics, maps = compute_metrics(table, classes), collector.maps()
        (out / METRICS_FILE).unlink(missing_ok=True)
        description.write(out / DESCRIPTION_FILE)
        maps.save(out)
        write_table(table, out / PREDICTIONS_FILE)
        metrics.write(out / METRICS_FILE)


def _match_classes(cohort: Cohort, classes: Sequence[str]) -> list[int]:
    known = {normalised(name): at for at, name in enumerate(classes)}
    if unknown := {s.diagnosis for s in cohort.scans if normalised(s.diagnosis) not in known}:
        raise refusal(
            "the diagnosis column",
            f"The model knows only {', '.join(classes)}, and not {some_of(sorted(unknown))}.",
            "Remove those rows, or rename their labels with --set data.class_map.",
        )
    return [known[normalised(scan.diagnosis)] for scan in cohort.scans]


def _refused_rows(cohort: Cohort) -> list[dict[str, object]]:
    return [
        {
            name: getattr(row, name)
            for name in ("subject", "path", "diagnosis", "site", "covariates")
        }
        | {"status": "refused", "message": " ".join(map(str, row.findings))}
        for row in cohort.refused
    ]


def _describe(
    card: ModelCard, cohort: Cohort, training: SeenScans | None, cuts: Cuts
) -> StudyDescription:
    subjects = sorted({row.subject for row in cohort.scans} | {r.subject for r in cohort.refused})
    return StudyDescription(
        kind="evaluation",
        method=card.provenance.recipe,
        classes=card.classes,
        simulated=card.simulated or cohort.simulated,
        **card.preprocessing.model_dump(include={"modality", "grid", "intensity"}),
        data_sha256=hashlib.sha256(f"{card.model_dump_json()}{subjects}".encode()).hexdigest(),
        min_confidence=card.min_confidence,
        equal_prior=card.equal_prior,
        context=StudyContext.of_outside(cohort, card.preprocessing, cuts),
        overlap_checked=training is not None,
        exact_copies_only=training is not None and training.exact_copies_only,
    )
