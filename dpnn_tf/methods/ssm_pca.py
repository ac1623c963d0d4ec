"""The baseline that clinics use: SSM/PCA."""

from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np
from sklearn.linear_model import LogisticRegression

from data_tools.records.index import ScanEntry
from dpnn_tf.config import Config
from dpnn_tf.methods.circumstances import Circumstances
from dpnn_tf.methods.folds import Fold, FoldResult
from dpnn_tf.methods.interface import Method
from dpnn_tf.methods.linear import describe_tuning, per_class, tune

SSM_MASK_FRACTION = 0.35


class SsmPca(Method):
    """The scaled subprofile model of Spetsieris and Eidelberg, without their healthy controls.

    Generic data has no brain mask and may be zero, so there it is plain PCA.
    """

    def fit(self, fold: Fold) -> FoldResult:
        profiles = self._profiles(fold.training, fold.training + fold.test)
        profiles -= profiles[: len(fold.training)].mean(axis=0)
        return tune(fold, self.data.index.classes, profiles, self._candidates)

    def _profiles(self, training: Sequence[ScanEntry], scans: Sequence[ScanEntry]) -> np.ndarray:
        if self.data.index.preprocessing.modality == "generic":
            return np.stack([self.data.read(scan).volume.ravel() for scan in scans])
        mask = np.ones(self.data.index.preprocessing.grid.shape, bool)
        for scan in training:
            volume = self.data.read(scan).volume
            mask &= volume > SSM_MASK_FRACTION * volume.max()
        profiles = np.stack([self.data.read(scan).volume[mask] for scan in scans])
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
            yield per_class(model.fit(gram @ basis, labels).decision_function(cross @ basis))

    @classmethod
    def describe(cls, config: Config, circumstances: Circumstances) -> str:
        if circumstances.modality == "fdg":
            scores = (
                "the principal component scores of a scaled subprofile model (SSM/PCA, after "
                "Spetsieris and Eidelberg, without healthy controls)"
            )
        else:
            scores = "the scans' principal component scores"
        return f"Logistic regression classified {scores}. {describe_tuning(config)}"
