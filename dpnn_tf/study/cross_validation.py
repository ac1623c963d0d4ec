"""One method over all folds, to calibrated out-of-fold predictions."""

import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import tensorflow as tf
from scipy.special import softmax

from data_tools.base.findings import refusal
from data_tools.base.parallel import one_blas_thread
from data_tools.base.tables import write_table
from data_tools.records.index import Index
from dpnn_tf.methods.calibration import fit_temperature
from dpnn_tf.methods.folds import Fold, FoldResult, Origin
from dpnn_tf.methods.interface import Method
from dpnn_tf.study.deciding import RuleFitter
from dpnn_tf.study.description import HISTORY_FILE, identity_of
from dpnn_tf.study.predictions import predictions_table, probability_columns

SPLITS_FILE = "splits.csv"
FOLDS_FOLDER = "folds"


def fit_folds(method: Method, folds: Sequence[Fold], *, writes: bool = True) -> list[FoldResult]:
    """Fit each fold that is not yet in the method's folder, and save it as it ends."""
    folder, config, progress = method.folder, method.config, method.progress
    results, data_sha256 = [], identity_of(method.data.index)
    with one_blas_thread(), progress.task("Cross-validation", len(folds)) as advance:
        for fold in folds:
            file = folder / FOLDS_FOLDER / f"{fold.name}.npz"
            origin = Origin(fold=fold.name, data_sha256=data_sha256, config=config)
            if file.exists():
                result = FoldResult.load(file)
                if result.origin and not result.origin.trains_like(origin):
                    problem = "This is of another fold, other data or another config."
                    raise refusal(file, problem, "Move it away and run the same command again.")
                progress.say(f"Resuming: {fold.name} is already done.")
            else:
                started = time.monotonic()
                result = method.fit(fold)
                temperature = fit_temperature(
                    result.inner_logits, result.inner_labels, method.equal_prior
                )
                seconds = time.monotonic() - started
                result = replace(result, seconds=seconds, temperature=temperature, origin=origin)
                if writes:
                    result.save(file)
            results.append(result)
            advance(1)
    return results


def out_of_fold_predictions(
    index: Index, folds: Sequence[Fold], results: Sequence[FoldResult], fitter: RuleFitter
) -> pd.DataFrame:
    """Answer each scan by the rule of its fold, which was fitted to that fold's training scans."""
    classes, rows = index.classes, {}
    roles = dict.fromkeys(index.others, "other") | dict.fromkeys(index.undiagnosed, "undiagnosed")
    for fold, result in zip(folds, results, strict=True):
        inner = softmax(result.inner_logits.astype(float) / result.temperature, axis=1)
        tested = softmax(result.test_logits.astype(float) / result.temperature, axis=1)
        rule = fitter.fit(fold.training, fold.others, fold.validation[: len(inner)], inner)
        features = tf.constant(fitter.features(fold.test))
        decided = rule.decide(tf.constant(tested, tf.float32), features)
        statuses, reasons = decided["status"].numpy(), decided["reason"].numpy()
        for position, scan in enumerate(fold.test):
            rows[scan] = {
                **scan.model_dump(include={"subject", "path", "diagnosis", "site", "covariates"}),
                "person": scan.person,
                "fold": fold.label,
                "predicted": classes[np.argmax(tested[position])],
                **dict(zip(probability_columns(classes), tested[position], strict=True)),
                "status": statuses[position].decode(),
                "message": reasons[position].decode(),
                "role": roles.get(scan, "class"),
            }
    return predictions_table([rows[scan] for scan in index.cohort], classes)


def write_history(results: Sequence[FoldResult], folder: Path) -> None:
    """Write history.csv, with a row for each epoch of each network that was trained."""
    jobs = {job: rows for result in results for job, rows in result.history.items()}
    epochs = [
        {"job": job, "epoch": epoch, **row}
        for job, rows in jobs.items()
        for epoch, row in enumerate(rows, start=1)
    ]
    if epochs:
        write_table(pd.DataFrame(epochs), folder / HISTORY_FILE)


def write_splits(folds: Sequence[Fold], folder: Path) -> None:
    """Write splits.csv, which says what each subject did in each fold."""
    rows = []
    for fold in folds:
        roles = {"test": fold.test}
        roles |= {f"inner-{n}": part for n, (_, part) in enumerate(fold.inner, start=1)}
        roles["pretraining"] = fold.pretraining.training + fold.pretraining.validation
        roles["none-of-these"] = fold.others
        for role, scans in roles.items():
            rows += [(fold.label, role, name) for name in dict.fromkeys(s.subject for s in scans)]
    write_table(pd.DataFrame(rows, columns=["fold", "role", "subject"]), folder / SPLITS_FILE)
