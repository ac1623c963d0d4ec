"""The paper's baseline: tensor factorisation and a support vector machine."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from sklearn.svm import SVC

from dpnn_tf.config import Config
from dpnn_tf.methods.circumstances import Circumstances
from dpnn_tf.methods.folds import Fold, FoldResult
from dpnn_tf.methods.interface import Method
from dpnn_tf.methods.tuning import Scorer, describe_tuning, tune
from dpnn_tf.models.linear_probe import per_class


class TensorSvm(Method):
    """The paper's baseline: a support vector machine on the flattened factorisation maps."""

    def fit(self, fold: Fold) -> FoldResult:
        maps = np.stack([self.data.read(s).target.ravel() for s in fold.training + fold.test])
        maps -= maps[: len(fold.training)].mean(axis=0)
        # Z-scores, with a floor for the pixels outside the head.
        variance = maps[: len(fold.training)].var(axis=0)
        maps /= np.sqrt(variance + 0.1 * variance.mean() + 1e-12)
        return tune(fold, self.data.index.classes, maps, self._candidates).result

    @staticmethod
    def _candidates(gram: np.ndarray, labels: np.ndarray) -> Iterator[Scorer]:
        for penalty in 10.0 ** np.arange(-1, 3.1, 0.5):
            svm = SVC(C=penalty, kernel="precomputed", class_weight="balanced", max_iter=10**6)
            yield partial(_decisions, svm.fit(gram, labels))

    @classmethod
    def describe(cls, config: Config, circumstances: Circumstances) -> str:
        return (
            "A linear support vector machine classified each scan's rank-1 tensor factorisation "
            f"along the left-right axis. {describe_tuning(config)}"
        )


def _decisions(svm: SVC, products: np.ndarray) -> np.ndarray:
    return per_class(svm.decision_function(products))
