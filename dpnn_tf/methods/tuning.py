"""Tuning a linear baseline on a fold's inner splits.

It needs only inner products between scans, so a fold computes those once for all its candidates.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
from scipy.special import log_softmax

from data_tools.records.index import ScanEntry
from dpnn_tf.config import Config
from dpnn_tf.methods.calibration import fit_temperature
from dpnn_tf.methods.folds import Fold, FoldResult
from dpnn_tf.training.scans import Scans, class_indices

Scorer = Callable[[np.ndarray], np.ndarray]
"""From scans' centred inner products with the scans that were learnt from, to their logits."""

Candidates = Callable[[np.ndarray, np.ndarray], Iterator[Scorer]]
"""From the centred inner products of the scans to learn from, and the labels of the first of them,
to a model for one setting after another."""


@dataclass(frozen=True)
class Tuned:
    result: FoldResult
    scorer: Scorer
    """The chosen model of the training and background scans, for unscaled inner products."""


def tune(
    fold: Fold,
    classes: Sequence[str],
    features: np.ndarray,
    candidates: Candidates,
    background: Scans = (),
) -> Tuned:
    """Choose the setting with the least class-balanced cross-entropy over the inner splits.

    ``features`` has a row for each training scan, each ``background`` scan and each test scan, in
    that order. Background scans are learnt from without a label.
    """
    row = {scan: at for at, scan in enumerate(fold.training + background + fold.test)}
    products = (features @ features.T).astype(float)

    def models(
        training: Scans, others: Sequence[ScanEntry]
    ) -> tuple[Iterator[Scorer], np.ndarray, float]:
        known = [row[scan] for scan in training + background]
        block = products[np.ix_(known + [row[scan] for scan in others], known)]
        block -= block[: len(known)].mean(axis=0)
        block -= block.mean(axis=1, keepdims=True)
        scale = block.diagonal().mean() or 1.0
        gram, cross = np.split(block / scale, [len(known)])
        return candidates(gram, class_indices(training, classes)), cross, scale

    labels = class_indices(fold.validation, classes)
    by_split = []
    for training, validation in fold.inner:
        scorers, cross, _ = models(training, validation)
        by_split.append([scorer(cross) for scorer in scorers])
    inner: np.ndarray = np.concatenate(by_split, axis=1)
    best = int(np.argmin([_balanced_loss(logits, labels) for logits in inner]))
    scorers, cross, scale = models(fold.training, fold.test)
    chosen = next(islice(scorers, best, None))
    result = FoldResult(chosen(cross), inner[best], labels)
    return Tuned(result, lambda unscaled: chosen(unscaled / scale))


def _balanced_loss(logits: np.ndarray, labels: np.ndarray) -> float:
    log_p = log_softmax(logits / fit_temperature(logits, labels, equal_prior=True), axis=1)
    return -float((log_p[np.arange(len(labels)), labels] / np.bincount(labels)[labels]).sum())


def describe_tuning(config: Config) -> str:
    return (
        f"It had class weights, and was tuned and calibrated on {config.study.inner_folds} inner "
        "splits of the fold's training scans."
    )
