"""The baseline that clinics use: SSM/PCA."""

import re
from collections.abc import Sequence

import keras
import numpy as np
import pandas as pd

from data_tools.base.output import atomic
from data_tools.base.privacy import MIN_SUBJECTS_PER_GROUP, MIN_SUBJECTS_PER_VOXEL
from data_tools.base.tables import write_table
from data_tools.cohort.diagnoses import is_control
from data_tools.records.index import ScanEntry
from data_tools.scan.filters import filter_axes
from data_tools.scan.settings import Preprocessing
from data_tools.scan.volume import nifti_image
from dpnn_tf.config import Config
from dpnn_tf.methods.circumstances import Circumstances
from dpnn_tf.methods.folds import Fold, FoldResult
from dpnn_tf.methods.interface import PATTERNS_FOLDER, SCORES_FILE
from dpnn_tf.methods.linear import LinearMethod, describe_preparation
from dpnn_tf.methods.tuning import describe_tuning
from dpnn_tf.models.downsampling import resizing_matrices
from dpnn_tf.models.profiles import LogUptake, Smooth

MASK_FRACTION = 0.35


class SsmPca(LinearMethod):
    """The scaled subprofile model of Spetsieris and Eidelberg, with a pattern for each class.

    Generic data has no brain mask and may be zero, so there it is plain PCA.
    """

    COMPONENTS = (5, 10, 20, 30, 60, 120)
    INVERSE_PENALTIES = (0.1, 0.5, 2.5, 12, 60, 300)

    @classmethod
    def profile_layers(cls, preprocessing: Preprocessing) -> list[keras.Layer]:
        if preprocessing.modality == "fdg":
            return [Smooth(), LogUptake()]
        return [Smooth()]

    def feature_weights(self, training: np.ndarray) -> np.ndarray:
        """Mask the voxels that exceed a fraction of the peak in every training scan.

        In generic data, mask those that enough scans fill, so that no weight outlines one lesion.
        """
        if self.data.index.preprocessing.modality == "fdg":
            threshold = training.max(axis=1, keepdims=True) + np.log(MASK_FRACTION)
            mask = (training > threshold).all(axis=0)
        else:
            mask = np.count_nonzero(training, axis=0) >= MIN_SUBJECTS_PER_VOXEL
        return mask.astype(np.float32)

    def write_extras(self, folds: Sequence[Fold], results: Sequence[FoldResult]) -> None:
        """Write each class's pattern, and each scan's scores from the fold that held it out."""
        self._write_patterns(results)
        self._write_scores(folds, results)

    def _write_patterns(self, results: Sequence[FoldResult]) -> None:
        """Write the folds' mean weights, in units of their standard deviation over the mask."""
        index, folder = self.data.index, self.folder / PATTERNS_FOLDER
        grid, in_mni = index.preprocessing.grid, index.preprocessing.modality == "fdg"
        kernels = [result.weights["classification/0"] / result.temperature for result in results]
        shape = self.network.front_end.output_shape[1:]
        patterns = np.mean(kernels, axis=0).T.reshape(-1, *shape)
        folder.mkdir(exist_ok=True)
        for number, (name, pattern) in enumerate(zip(index.classes, patterns, strict=True), 1):
            if pattern.any():
                pattern = pattern / pattern[pattern != 0].std()
            voxels = filter_axes(pattern, resizing_matrices(shape, grid.shape))
            image = nifti_image(voxels, grid, in_mni=in_mni, description="SSM/PCA pattern")
            safe_name = re.sub(r"[^\w-]+", "_", name)[:60]
            with atomic(folder / f"{number}-{safe_name}.nii.gz") as partial:
                image.to_filename(partial)

    def _write_scores(self, folds: Sequence[Fold], results: Sequence[FoldResult]) -> None:
        """Write z-scores against the healthy controls or, with too few, against all the scans."""
        index = self.data.index
        logits: dict[ScanEntry, np.ndarray] = {}
        fold_of: dict[ScanEntry, str] = {}
        for fold, result in zip(folds, results, strict=True):
            logits.update(zip(fold.test, result.test_logits / result.temperature, strict=True))
            fold_of.update(dict.fromkeys(fold.test, fold.label))
        scans = index.cohort
        scores = np.array([logits[scan] for scan in scans])
        controls = np.array([is_control(str(scan.diagnosis), index.settings) for scan in scans])
        if controls.sum() >= MIN_SUBJECTS_PER_GROUP:
            reference, reference_name = scores[controls], "controls"
        else:
            reference, reference_name = scores, "all scans"
        z = (scores - reference.mean(axis=0)) / np.maximum(reference.std(axis=0, ddof=1), 1e-12)
        table = pd.DataFrame(s.model_dump(include={"subject", "path", "diagnosis"}) for s in scans)
        table["fold"] = [fold_of[scan] for scan in scans]
        table[[f"z_{name}" for name in index.classes]] = z
        table["reference"] = reference_name
        write_table(table, self.folder / SCORES_FILE)

    @classmethod
    def describe(cls, config: Config, circumstances: Circumstances) -> str:
        if circumstances.modality == "fdg":
            scores = (
                "the principal component scores of a scaled subprofile model (SSM/PCA, after "
                "Spetsieris and Eidelberg)"
            )
        else:
            scores = "the scans' principal component scores"
        return (
            f"{describe_preparation(config, circumstances)} After smoothing, logistic regression "
            f"classified {scores}. The components were those of the training scans, together with "
            f"any healthy controls and unlabelled scans. {describe_tuning(config)}"
        )
