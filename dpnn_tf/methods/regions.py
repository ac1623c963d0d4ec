"""The baseline that a physician could follow by hand: regional uptake."""

import keras
import numpy as np

from data_tools.scan.regions import regions
from data_tools.scan.settings import Preprocessing
from dpnn_tf.config import Config
from dpnn_tf.methods.circumstances import Circumstances
from dpnn_tf.methods.linear import LinearMethod, describe_preparation
from dpnn_tf.methods.tuning import describe_tuning
from dpnn_tf.models.profiles import LogUptake, RegionalMeans


class Regions(LinearMethod):
    """Logistic regression on the logarithms of regional means, centred and standardised."""

    COMPONENTS = (10, 20, 80)
    """The last is every one, which is plain logistic regression."""
    INVERSE_PENALTIES = (0.1, 0.3, 1, 3, 10, 30, 100)

    @classmethod
    def profile_layers(cls, preprocessing: Preprocessing) -> list[keras.Layer]:
        return [RegionalMeans(preprocessing.grid.model_dump()), LogUptake()]

    def feature_weights(self, training: np.ndarray) -> np.ndarray:
        return 1 / np.maximum(self._without_level(training).std(axis=0), 1e-3)

    @classmethod
    def describe(cls, config: Config, circumstances: Circumstances) -> str:
        return (
            f"{describe_preparation(config, circumstances)} Logistic regression classified the "
            f"logarithms of the mean uptake in {len(regions())} anatomical regions, relative to "
            "their mean and standardised, or their leading principal components. "
            f"{describe_tuning(config)}"
        )
