"""A trained model on a labelled outside cohort. Refused scans are counted, not hidden."""

import hashlib
from functools import partial
from pathlib import Path

import numpy as np

from data_tools.base import output
from data_tools.base.archives import Arrays
from data_tools.base.findings import Finding, RefusalError, refusal, stop_on_errors
from data_tools.base.progress import Progress
from data_tools.base.tables import write_table
from data_tools.cohort import Cohort, CohortScan
from data_tools.cohort.listing import some_of
from data_tools.cohort.spelling import normalised
from data_tools.records.seen import SeenScans
from data_tools.settings import DataSettings, ReadingOptions
from dpnn_tf.study import overlap
from dpnn_tf.study.context import Cuts, StudyContext
from dpnn_tf.study.description import DESCRIPTION_FILE, RESULT_NAMES, StudyDescription
from dpnn_tf.study.maps import MapCollector
from dpnn_tf.study.metrics import METRICS_FILE, compute_metrics
from dpnn_tf.study.predictions import PREDICTIONS_FILE, predictions_table, probability_columns
from serving.advice import adaptation_advice
from serving.card import ModelCard
from serving.predictor import Prediction, Predictor


def evaluate_cohort(
    predictor: Predictor,
    cohort: Cohort,
    model: Path,
    out: Path,
    *,
    reading: ReadingOptions,
    ids_coincide: bool,
    cuts: Cuts,
    progress: Progress,
) -> None:
    """Score in ``out`` a cohort that was read with the model's classes.

    Overlap is checked as far as the ``model`` folder knows what was seen; an export does not.
    """
    card, training = predictor.card, overlap.seen_by(model)
    of_rows = {finding for row in cohort.refused for finding in row.findings}
    stop_on_errors(finding for finding in cohort.findings if finding not in of_rows)
    _refuse_if_no_class_is_named(cohort, card)
    if training and not ids_coincide:
        overlap.stop_on_shared_ids(training, [scan.subject for scan in cohort.scans])
    checked_against = training if overlap.knows_training_scans(model) else None
    description = _describe(card, cohort, checked_against, cuts)

    with output.locked_folder(out, "evaluate", RESULT_NAMES):
        _refuse_another_evaluation(out, description)
        rows, collector, seen = [], MapCollector(), []
        files = [scan.file for scan in cohort.scans]
        answers = predictor.predict(files, reading, keep_volume=True)
        with progress.task("Evaluating", len(files)) as advance:
            for position, (scan, answer) in enumerate(zip(cohort.scans, answers, strict=True)):
                rows.append(_row(scan, answer, card))
                if answer.volume is not None:
                    seen.append(overlap.seen_scan(scan.subject, scan.path, answer))
                    if scan.role == "class":
                        label = class_index(scan.diagnosis, card)
                        probabilities = list(answer.probabilities.values())
                        collector.add(position, label, probabilities, answer.volume)
                advance(1)
        for advice in overlap.check_scans(training, seen, ids_coincide=ids_coincide):
            progress.say(f"Advice: {advice}")
        table = predictions_table(rows + _refused_rows(cohort), card.classes)
        if all(refused := table["status"] == "refused"):
            pairs = table.loc[refused, ["path", "message"]].to_numpy()
            raise RefusalError(*(Finding(path, message, "") for path, message in pairs))
        patients = table[(table["role"] != "other") & (table["status"] != "refused")]
        if to_adapt := adaptation_advice(card, patients["message"].tolist()):
            progress.say(f"Advice: {to_adapt}")
        metrics = compute_metrics(table, card.classes)
        maps = collector.maps(partial(_explain, predictor))
        (out / METRICS_FILE).unlink(missing_ok=True)
        description.write(out / DESCRIPTION_FILE)
        maps.save(out)
        write_table(table, out / PREDICTIONS_FILE)
        metrics.write(out / METRICS_FILE)


def with_models_classes(settings: DataSettings, card: ModelCard) -> DataSettings:
    """Give the settings under which any diagnosis that the model lacks is none of the classes."""
    return settings.model_copy(update={"classes": card.classes})


def class_index(diagnosis: str, card: ModelCard) -> int:
    """Give the position of a class in the model's classes, however it is spelt."""
    return [normalised(name) for name in card.classes].index(normalised(diagnosis))


def _refuse_if_no_class_is_named(cohort: Cohort, card: ModelCard) -> None:
    """Refuse labels such as 1, 2 and 3, which more likely code classes than other diseases."""
    codes = {scan.diagnosis for scan in cohort.scans if scan.role == "other"}
    has_class = any(scan.role == "class" for scan in cohort.scans)
    if codes and not has_class and all(len(code) == 1 or code.isdecimal() for code in codes):
        raise refusal(
            "the diagnosis column",
            f"The model knows {', '.join(card.classes)}, and it has {some_of(sorted(codes))}.",
            "Say which is which with --set data.class_map.",
        )


def _refuse_another_evaluation(out: Path, description: StudyDescription) -> None:
    file = out / DESCRIPTION_FILE
    if file.exists() and StudyDescription.read(file).data_sha256 != description.data_sha256:
        problem = "This folder holds the evaluation of another model or cohort."
        raise refusal(out, problem, "Choose another --out.")


def _row(scan: CohortScan, answer: Prediction, card: ModelCard) -> dict[str, object]:
    diagnosis = scan.diagnosis
    if scan.role == "class":
        diagnosis = card.classes[class_index(diagnosis, card)]
    columns = probability_columns(card.classes)
    return {
        **{name: getattr(scan, name) for name in ("subject", "path", "site", "role", "covariates")},
        **{name: getattr(answer, name) for name in ("predicted", "status", "message")},
        **dict(zip(columns, answer.probabilities.values(), strict=False)),
        "diagnosis": diagnosis,
    }


def _explain(
    predictor: Predictor, volume: np.ndarray, label: int | None, row: int | None
) -> Arrays:
    """Explain a volume. An export explains only its own answer, and may refuse a faint mean."""
    (answer,) = predictor.predict_volumes([volume], explain=label is not None)
    arrays = {"projection": answer.projection}
    if label is not None and (row is not None or answer.predicted == predictor.card.classes[label]):
        arrays["attribution"] = answer.attribution
    return {name: array for name, array in arrays.items() if array is not None}


def _refused_rows(cohort: Cohort) -> list[dict[str, object]]:
    return [
        {
            name: getattr(row, name)
            for name in ("subject", "path", "diagnosis", "site", "role", "covariates")
        }
        | {"status": "refused", "message": " ".join(map(str, row.findings))}
        for row in cohort.refused
    ]


def _describe(
    card: ModelCard, cohort: Cohort, training: SeenScans | None, cuts: Cuts
) -> StudyDescription:
    subjects = sorted({row.subject for row in cohort.scans} | {r.subject for r in cohort.refused})
    card_json = card.model_dump_json(exclude_unset=True)  # As stored, whatever keys came later.
    return StudyDescription(
        kind="evaluation",
        method=card.provenance.recipe,
        classes=card.classes,
        simulated=card.simulated or cohort.simulated,
        **card.preprocessing.model_dump(include={"modality", "grid", "intensity"}),
        data_sha256=hashlib.sha256(f"{card_json}{subjects}".encode()).hexdigest(),
        min_confidence=card.min_confidence,
        equal_prior=card.equal_prior,
        context=StudyContext.of_outside(cohort, card, cuts),
        attainable_error=card.attainable_error,
        overlap_checked=training is not None,
        exact_copies_only=training is not None and training.exact_copies_only,
    )
