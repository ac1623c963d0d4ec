"""The two linear baselines, each with class weights and tuned on a fold's inner splits.

Both need only inner products between scans, so a fold computes those once for all its candidates.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import product

import numpy as np
from scipy.special import log_softmax
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC

from data_tools.base.parallel import one_blas_thread
from data_tools.records.index import PreparedData, ScanEntry
from dpnn_tf.recipes import BASELINE_NAMES
from dpnn_tf.study.calibration import fit_temperature
from dpnn_tf.study.fold_results import FoldResult, Method
from dpnn_tf.study.splits import Fold, class_indices

SSM_MASK_FRACTION = 0.35

Candidates = Callable[[np.ndarray, np.ndarray, np.ndarray], Iterator[np.ndarray]]
"""From the centred inner products of training scans, their labels, and other scans' inner products
with them, to those scans' logits under one setting after another."""


class TensorSvm:
    """The paper's baseline: a support vector machine on the flattened factorisation maps."""

    def __init__(self, data: PreparedData) -> None:
        self._data = data

    def fit(self, fold: Fold) -> FoldResult:
        maps = np.stack([self._data.read(s).target.ravel() for s in fold.training + fold.test])
        maps -= maps[: len(fold.training)].mean(axis=0)
        # Z-scores, with a floor for the pixels outside the head.
        variance = maps[: len(fold.training)].var(axis=0)
        maps /= np.sqrt(variance + 0.1 * variance.mean() + 1e-12)
        return _tune(fold, self._data.index.classes, maps, self._candidates)

    @staticmethod
    def _candidates(
        gram: np.ndarray, labels: np.ndarray, cross: np.ndarray
    ) -> Iterator[np.ndarray]:
        for penalty in 10.0 ** np.arange(-1, 3.1, 0.5):
            svm = SVC(C=penalty, kernel="precomputed", class_weight="balanced", max_iter=10**6)
            yield _per_class(svm.fit(gram, labels).decision_function(cross))


class SsmPca:
    """The scaled subprofile model of Spetsieris and Eidelberg, without their healthy controls.

    Generic data has no brain mask and may be zero, so there it is plain PCA.
    """

    def __init__(self, data: PreparedData) -> None:
        self._data = data

    def fit(self, fold: Fold) -> FoldResult:
        profiles = self._profiles(fold.training, fold.training + fold.test)
        profiles -= profiles[: len(fold.training)].mean(axis=0)
        return _tune(fold, self._data.index.classes, profiles, self._candidates)

    def _profiles(self, training: Sequence[ScanEntry], scans: Sequence[ScanEntry]) -> np.ndarray:
        if self._data.index.preprocessing.modality == "generic":
            return np.stack([self._data.read(scan).volume.ravel() for scan in scans])
        mask = np.ones(self._data.index.preprocessing.grid.shape, bool)
        for scan in training:
            volume = self._data.read(scan).volume
            mask &= volume > SSM_MASK_FRACTION * volume.max()
        profiles = np.stack([self._data.read(scan).volume[mask] for scan in scans])
        np.log(np.maximum(profiles, 0.05, out=profiles), out=profiles)
        profiles -= profiles.mean(axis=1, keepdims=True)
        return profiles

    @staticmethod
    def _candidates(
        gram: np.ndarray, labels: np.ndarray, cross: np.ndarray
    ) -> Iterator[np.ndarray]:
        squares, vectors = np.linalg.eigh(gram)
        to_scores = (vectors / np.sqrt(np.maximum(squares, 1e-6)))[:, ::-1]
        for components, penalty in product((5, 10, 20, 30, 60, 120), (0.1, 0.5, 2.5, 12, 60, 300)):
            basis = to_scores[:, : min(components, len(gram) - 1)]
            model = LogisticRegression(C=penalty, class_weight="balanced", max_iter=1000)
            yield _per_class(model.fit(gram @ basis, labels).decision_function(cross @ basis))


BASELINES: dict[str, Callable[[PreparedData], Method]] = dict(
    zip(BASELINE_NAMES, (TensorSvm, SsmPca), strict=True)
)


def _per_class(decisions: np.ndarray) -> np.ndarray:
    """scikit-learn gives two classes one column."""
    return decisions if decisions.ndim == 2 else np.stack([-decisions, decisions], axis=1) / 2


def _tune(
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
        log_p = log_softmax(logits / fit_temperature(logits, labels), axis=1)
        return -float((log_p[np.arange(len(labels)), labels] / np.bincount(labels)[labels]).sum())

    best = int(np.argmin([balanced_loss(logits) for logits in inner]))
    return FoldResult(all_logits(fold.training, fold.test)[best], inner[best], labels)
