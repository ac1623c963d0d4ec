"""A whole cross-validated study of one method, in one folder. Running it again resumes it."""

import re
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from data_tools.base import output
from data_tools.base.findings import refusal
from data_tools.base.parallel import one_blas_thread
from data_tools.base.progress import Progress
from data_tools.base.tables import write_table
from data_tools.records.index import PreparedData
from data_tools.records.seen import SEEN_FILE
from dpnn_tf.config import CONFIG_FILE, Config
from dpnn_tf.methods.circumstances import Circumstances
from dpnn_tf.methods.folds import Fold, FoldResult
from dpnn_tf.methods.interface import EXTRA_NAMES, Method
from dpnn_tf.methods.table import Plan
from dpnn_tf.study import cross_validation
from dpnn_tf.study.attribution import held_out_maps
from dpnn_tf.study.deciding import RuleFitter
from dpnn_tf.study.description import (
    DESCRIPTION_FILE,
    HISTORY_FILE,
    RESULT_NAMES,
    StudyDescription,
    begin_or_resume,
)
from dpnn_tf.study.exporting import export_ensemble
from dpnn_tf.study.maps import MAPS_FILE
from dpnn_tf.study.metrics import METRICS_FILE, compute_metrics
from dpnn_tf.study.overlap import save_training_scans
from dpnn_tf.study.predictions import PREDICTIONS_FILE, as_arrays, of_the_classes
from dpnn_tf.study.splits import make_folds
from serving.card import ModelCard
from serving.export.versions import CARD_FILE, list_versions

RUN_NAMES = (
    *RESULT_NAMES,
    *EXTRA_NAMES,
    CONFIG_FILE,
    HISTORY_FILE,
    cross_validation.SPLITS_FILE,
    cross_validation.FOLDS_FOLDER,
    SEEN_FILE,
    "checkpoints",
    "tensorboard",
    "model",
)
_CHECKPOINT_NAME = re.compile(r"(fold-\d+-)?(pretraining|finetuning(-inner-\d+)?)\.(npz|lock)")


def run_study(data: PreparedData, plan: Plan, out: Path, progress: Progress) -> None:
    """Cross-validate, score and export. metrics.json is written last, and marks the end."""
    config = plan.config
    folds = make_folds(data.index, config.study)
    description = StudyDescription.of_cross_validation(data.index, plan)
    with output.locked_folder(out, "train", RUN_NAMES):
        begin_or_resume(out, description, config)
        if _is_finished(out, plan):
            progress.say(f"{out} already holds this study, finished.")
            return
        save_training_scans(data, out)
        cross_validation.write_splits(folds, out)
        for file in _folds_without_weights(out, plan):
            file.unlink()
        method = plan.entry.load()(data, config, out, progress)
        results = cross_validation.fit_folds(method, folds)

        _finish(method, plan, folds, results, description)
        _delete_checkpoints(out / "checkpoints")


def _finish(
    method: Method,
    plan: Plan,
    folds: Sequence[Fold],
    results: Sequence[FoldResult],
    description: StudyDescription,
) -> None:
    """Write the predictions, and the maps and the model if they are missing, from the folds."""
    started = time.monotonic()
    data, config, out = method.data, plan.config, method.folder
    index = data.index
    fitter = RuleFitter(data, config.study.target_error)
    with one_blas_thread():
        table = cross_validation.out_of_fold_predictions(index, folds, results, fitter)
        metrics = compute_metrics(table, index.classes)
        # To the ensemble every scan is a training scan, so all of them may set its rule.
        probabilities, _ = as_arrays(of_the_classes(table), index.classes)
        rule = fitter.fit(index.labelled, index.others, index.labelled, probabilities)
    if plan.entry.exported:
        network = method.build(config, index.preprocessing, len(index.classes))
        if plan.entry.projects and not (out / MAPS_FILE).exists():
            members = list(zip(folds, results, strict=True))
            held_out_maps(data, network, members, table, method.progress).save(out)
        if not _has_model(out, config):
            export_ensemble(method, network, results, probabilities, rule, metrics, out / "model")
    method.write_extras(folds, results)

    circumstances = Circumstances(
        description.modality,
        description.unlabelled_scans,
        pretrained_once=folds[0].pretraining == folds[1].pretraining,
    )
    outcome = {
        "seconds": sum(result.seconds for result in results) + time.monotonic() - started,
        "min_confidence": rule.threshold.confidence,
        "attainable_error": rule.threshold.attainable_error,
        "equal_prior": method.equal_prior,
        "method_text": method.describe(config, circumstances),
    }
    description.model_copy(update=outcome).write(out / DESCRIPTION_FILE)
    cross_validation.write_history(results, out)
    write_table(table, out / PREDICTIONS_FILE)
    metrics.write(out / METRICS_FILE)


def run_one_fold(
    data: PreparedData, plan: Plan, out: Path, number: int, progress: Progress
) -> None:
    """Train one fold beside other jobs that train the others. `run_study` then gathers them."""
    config = plan.config
    folds = make_folds(data.index, config.study)
    if not 1 <= number <= len(folds):
        raise refusal(f"--fold {number}", f"There are {len(folds)} folds.", "Count from 1.")
    with output.locked_folder(out, "train", RUN_NAMES, wait_s=30):
        begin_or_resume(out, StudyDescription.of_cross_validation(data.index, plan), config)
    with output.exclusive(out / f"{output.MARKER}.fold-{number}.lock"):
        method = plan.entry.load()(data, config, out, progress)
        cross_validation.fit_folds(method, [folds[number - 1]])


def assist(data: PreparedData, plan: Plan, out: Path, progress: Progress) -> None:
    """Take this worker's share of every step of the chief's `run_study`, and write nothing."""
    if not _is_finished(out, plan):
        folds = make_folds(data.index, plan.config.study)
        method = plan.entry.load()(data, plan.config, out, progress)
        cross_validation.fit_folds(method, folds, writes=False)


def _has_model(out: Path, config: Config) -> bool:
    """Tell whether the newest version was exported for the config's target error."""
    versions = list_versions(out / "model")
    if not versions:
        return False
    card = ModelCard.read(versions[max(versions)] / CARD_FILE)
    return card.target_error == config.study.target_error


def _is_finished(out: Path, plan: Plan) -> bool:
    """Tell whether every result is there. One that was deleted is made again from the folds."""
    if not ((out / PREDICTIONS_FILE).exists() and (out / METRICS_FILE).exists()):
        return False
    if plan.entry.projects and not (out / MAPS_FILE).exists():
        return False
    if not plan.entry.exported or _has_model(out, plan.config):
        return True
    return bool(_folds_without_weights(out, plan))


def _folds_without_weights(out: Path, plan: Plan) -> list[Path]:
    """List the folds of release 0.1.0's SSM/PCA, which was another method and kept no model.

    A finished study of it stands. An unfinished one is fitted again, so as not to mix the two.
    """
    if not (plan.baseline and plan.entry.exported):
        return []
    files = (out / cross_validation.FOLDS_FOLDER).glob("fold-*.npz")
    return [file for file in files if not FoldResult.load(file).weights]


def _delete_checkpoints(folder: Path) -> None:
    """Delete our checkpoints. The folder stays if the user has put something in it."""
    output.delete_partial_files(folder)
    for file in folder.glob("*"):
        if _CHECKPOINT_NAME.fullmatch(file.name):
            file.unlink()
    with suppress(OSError):
        folder.rmdir()
