"""What the linear baselines share: tuning on a fold's inner splits.

They need only inner products between scans, so a fold computes those once for all its candidates.
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
from scipy.special import log_softmax

from data_tools.base.parallel import one_blas_thread
from data_tools.records.index import ScanEntry
from dpnn_tf.config import Config
from dpnn_tf.methods.calibration import fit_temperature
from dpnn_tf.methods.folds import Fold, FoldResult
from dpnn_tf.training.scans import class_indices

Candidates = Callable[[np.ndarray, np.ndarray, np.ndarray], Iterator[np.ndarray]]
"""From the centred inner products of training scans, their labels, and other scans' inner products
with them, to those scans' logits under one setting after another."""


def per_class(decisions: np.ndarray) -> np.ndarray:
    """Give each class a column, where scikit-learn gives two classes one."""
    return decisions if decisions.ndim == 2 else np.stack([-decisions, decisions], axis=1) / 2


def tune(
    fold: Fold, classes: Sequence[str], features: np.ndarray, candidates: Candidates
) -> FoldResult:
    """Choose the setting with the least class-balanced cross-entropy over the inner splits.

    ``features`` has a row for each training scan and then for each test scan.
    """
    row = {scan: at for at, scan in enumerate(fold.training + fold.test)}
    products = (features @ features.T).astype(float)

    def all_logits(training: Sequence[ScanEntry], others: Sequence[ScanEntry]) -> np.ndarray:
        block = products[np.ix_([row[s] for s in (*training, *others)], [row[s] for s in training])]
        block -= block[: len(training)].mean(axis=0)
        block -= block.mean(axis=1, keepdims=True)
        block /= block.diagonal().mean() or 1.0
        gram, cross = np.split(block, [len(training)])
        with one_blas_thread():
            return np.array(list(candidates(gram, class_indices(training, classes), cross)))

    inner = np.concatenate([all_logits(*split) for split in fold.inner], axis=1)
    labels = class_indices([scan for _, validation in fold.inner for scan in validation], classes)

    def balanced_loss(logits: np.ndarray) -> float:
        log_p = log_softmax(logits / fit_temperature(logits, labels, equal_prior=True), axis=1)
        return -float((log_p[np.arange(len(labels)), labels] / np.bincount(labels)[labels]).sum())

    best = int(np.argmin([balanced_loss(logits) for logits in inner]))
    return FoldResult(all_logits(fold.training, fold.test)[best], inner[best], labels)


def describe_tuning(config: Config) -> str:
    return (
        f"It had class weights, and was tuned and calibrated on {config.study.inner_folds} inner "
        "splits of the fold's training scans."
    )
