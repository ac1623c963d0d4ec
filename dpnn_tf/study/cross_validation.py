"""One method over all folds, to calibrated out-of-fold predictions."""

import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import softmax

from data_tools.base.findings import refusal
from data_tools.base.tables import write_table
from data_tools.records.index import PreparedData
from dpnn_tf.methods.calibration import confidence_threshold, fit_temperature
from dpnn_tf.methods.folds import Fold, FoldResult, Origin
from dpnn_tf.methods.interface import Method
from dpnn_tf.study.description import HISTORY_FILE, identity_of
from dpnn_tf.study.predictions import predictions_table, probability_columns

SPLITS_FILE = "splits.csv"
FOLDS_FOLDER = "folds"


def fit_folds(method: Method, folds: Sequence[Fold], *, writes: bool = True) -> list[FoldResult]:
    """Fit each fold that is not yet in the method's folder, and save it as it ends."""
    folder, config, progress = method.folder, method.config, method.progress
    results, data_sha256 = [], identity_of(method.data.index)
    with progress.task("Cross-validation", len(folds)) as advance:
        for fold in folds:
            file = folder / FOLDS_FOLDER / f"{fold.name}.npz"
            origin = Origin(fold=fold.name, data_sha256=data_sha256, config=config)
            if file.exists():
                result = FoldResult.load(file)
                if result.origin not in (None, origin):
                    problem = "This is of another fold, other data or another config."
                    raise refusal(file, problem, "Move it away and run the same command again.")
                progress.say(f"Resuming: {fold.name} is already done.")
            else:
                started = time.monotonic()
                result = method.fit(fold)
                result = replace(result, seconds=time.monotonic() - started, origin=origin)
                if writes:
                    result.save(file)
            results.append(result)
            advance(1)
    return results


def temperature_of(result: FoldResult) -> float:
    return fit_temperature(result.inner_logits, result.inner_labels)


def out_of_fold_predictions(
    data: PreparedData, folds: Sequence[Fold], results: Sequence[FoldResult], target_error: float
) -> pd.DataFrame:
    """In the cohort's order. A fold's temperature and threshold come from its training scans."""
    classes = data.index.classes
    rows = {}
    for fold, result in zip(folds, results, strict=True):
        temperature = temperature_of(result)
        inner = softmax(result.inner_logits.astype(float) / temperature, axis=1)
        threshold = confidence_threshold(inner, result.inner_labels, target_error)
        tested = softmax(result.test_logits.astype(float) / temperature, axis=1)
        for scan, probabilities in zip(fold.test, tested, strict=True):
            sure = probabilities.max() >= threshold
            rows[scan] = {
                **scan.model_dump(include={"subject", "path", "diagnosis", "site"}),
                "fold": fold.label,
                "predicted": classes[np.argmax(probabilities)],
                **dict(zip(probability_columns(classes), probabilities, strict=True)),
                "status": "ok" if sure else "indeterminate",
                "message": "" if sure else f"Below this fold's threshold of {threshold:.3f}.",
            }
    return predictions_table([rows[scan] for scan in data.index.labelled], classes)


def write_history(results: Sequence[FoldResult], folder: Path) -> None:
    jobs = {job: rows for result in results for job, rows in result.history.items()}
    epochs = [
        {"job": job, "epoch": epoch, **row}
        for job, rows in jobs.items()
        for epoch, row in enumerate(rows, start=1)
    ]
    if epochs:
        write_table(pd.DataFrame(epochs), folder / HISTORY_FILE)


def write_splits(folds: Sequence[Fold], folder: Path) -> None:
    """splits.csv: what each subject did in each fold."""
    rows = []
    for fold in folds:
        roles = {"test": fold.test}
        roles |= {f"inner-{n}": part for n, (_, part) in enumerate(fold.inner, start=1)}
        roles["pretraining"] = fold.pretraining.training + fold.pretraining.validation
        for role, scans in roles.items():
            rows += [(fold.label, role, name) for name in dict.fromkeys(s.subject for s in scans)]
    write_table(pd.DataFrame(rows, columns=["fold", "role", "subject"]), folder / SPLITS_FILE)
