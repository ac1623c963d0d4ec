"""Logistic regression on principal components, of profiles that a subclass defines.

A fold's whole model becomes one dense layer on the profiles, so it is exported like a network and
holds no component.
"""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, partial
from itertools import product

import keras
import numpy as np
from keras import layers

from data_tools.cohort.diagnoses import is_control
from data_tools.scan.settings import Preprocessing
from dpnn_tf.config import Config
from dpnn_tf.methods.circumstances import Circumstances
from dpnn_tf.methods.folds import Fold, FoldResult
from dpnn_tf.methods.interface import Method
from dpnn_tf.methods.tuning import Scorer, tune
from dpnn_tf.models.downsampling import AverageDown
from dpnn_tf.models.linear_probe import fit_logistic, per_class
from dpnn_tf.models.network import Network
from dpnn_tf.models.standardising import DampAsymmetry, Realign
from dpnn_tf.training.examples import Examples
from dpnn_tf.training.scans import MOST_UNLABELLED, PretrainingScans, Scans, sample


class LinearMethod(Method):
    """Like the default recipe it realigns, damps asymmetry and learns from unlabelled scans."""

    COMPONENTS: tuple[int, ...]
    INVERSE_PENALTIES: tuple[float, ...]

    _adapted_to: PretrainingScans | None = None

    @classmethod
    @abstractmethod
    def profile_layers(cls, preprocessing: Preprocessing) -> list[keras.Layer]:
        """List the layers from a realigned volume to its profile."""

    @abstractmethod
    def feature_weights(self, training: np.ndarray) -> np.ndarray:
        """Choose a factor for each value of a profile, from the training scans. 0 leaves it out."""

    @classmethod
    def build(cls, config: Config, preprocessing: Preprocessing, classes: int) -> Network:
        settings = config.network
        steps = [AverageDown(settings.longest_side)]
        if settings.realign and preprocessing.modality == "fdg":
            steps.append(Realign(settings.realign_step))
        steps += [DampAsymmetry(settings.asymmetry, axis=1), *cls.profile_layers(preprocessing)]
        front_end = _chain(preprocessing.grid.shape, steps, "front_end")
        flatten = _chain(front_end.output_shape[1:], [layers.Flatten()], "compression")
        dense = _chain(flatten.output_shape[1:], [layers.Dense(classes)], "classification")
        return Network(front_end, flatten, dense, projects=False)

    @cached_property
    def network(self) -> Network:
        index = self.data.index
        return self.build(self.config, index.preprocessing, len(index.classes))

    @cached_property
    def _examples(self) -> Examples:
        return Examples(self.data, self.network.front_end)

    def fit(self, fold: Fold) -> FoldResult:
        index, background = self.data.index, self._background(fold)
        profiles = self._profiles(fold, fold.training + background + fold.test)
        factors = self.feature_weights(profiles[: len(fold.training)])
        used = np.flatnonzero(factors)
        features = self._without_level(profiles[:, used])
        known = len(fold.training + background)
        mean = features[:known].mean(axis=0)
        features -= mean
        features *= factors[used]
        tuned = tune(fold, index.classes, features, self._candidates, background)

        # The logits are linear in the inner products, and so in the profile.
        intercept = tuned.scorer(np.zeros((1, known)))[0]
        of_scans = tuned.scorer(np.eye(known)) - intercept
        of_scans = (of_scans - of_scans.mean(axis=0)).astype(np.float32)
        of_features = of_scans.T @ features[:known] * factors[used]
        kernel = np.zeros((len(factors), len(index.classes)), np.float32)
        kernel[used] = self._without_level(of_features).T
        self.network.classification.set_weights([kernel, intercept - of_features @ mean])
        return replace(tuned.result, weights=self.network.get_weights())

    def _background(self, fold: Fold) -> Scans:
        """Choose the scans of no class that shape the components: controls and unlabelled ones."""
        settings = self.data.index.settings
        controls = [scan for scan in fold.others if is_control(str(scan.diagnosis), settings)]
        pool = [scan for scan in fold.pretraining.training if not scan.diagnosis]
        rng = np.random.default_rng(self.config.study.seed)
        return (*controls, *sample(pool, MOST_UNLABELLED, rng))

    def _profiles(self, fold: Fold, scans: Scans) -> np.ndarray:
        """Give ``[scans, values]``, realigned to the scans that a network would pretrain on."""
        if self._adapted_to != fold.pretraining:
            rng = np.random.default_rng(self.config.study.seed)
            most = self.config.pretraining.statistics_scans
            self._examples.adapt(sample(fold.pretraining.training, most, rng))
            self._adapted_to = fold.pretraining
        self._examples.preload(scans)
        return np.reshape(self._examples.batch(scans)[0], (len(scans), -1))

    def _without_level(self, rows: np.ndarray) -> np.ndarray:
        """Subtract each row's mean if it is a logarithm of FDG uptake, whose level is arbitrary."""
        if self.data.index.preprocessing.modality != "fdg":
            return rows
        return rows - rows.mean(axis=1, keepdims=True)

    @classmethod
    def _candidates(cls, gram: np.ndarray, labels: np.ndarray) -> Iterator[Scorer]:
        squares, vectors = np.linalg.eigh(gram)
        to_scores = (vectors / np.sqrt(np.maximum(squares, 1e-6)))[:, ::-1]
        scores = gram[: len(labels)] @ to_scores[:, : max(cls.COMPONENTS)]
        for components, inverse_penalty in product(cls.COMPONENTS, cls.INVERSE_PENALTIES):
            count = min(components, len(gram) - 1)
            model = fit_logistic(scores[:, :count], labels, 1 / inverse_penalty)
            yield partial(_logits, to_scores[:, :count] @ model.coef_.T, model.intercept_)


def describe_preparation(config: Config, circumstances: Circumstances) -> str:
    settings = config.network
    text = f"Each scan was averaged down to at most {settings.longest_side} voxels a side"
    if settings.realign and circumstances.modality == "fdg":
        text += ", and residual differences of gain, blur and position were removed"
    if settings.asymmetry < 1:
        text += f", keeping {100 * settings.asymmetry:g}% of the left-right asymmetry"
    return f"{text}."


def _logits(weights: np.ndarray, intercept: np.ndarray, products: np.ndarray) -> np.ndarray:
    return per_class(products @ weights + intercept)


def _chain(shape: tuple[int, ...], steps: list[keras.Layer], name: str) -> keras.Model:
    inputs = features = keras.Input(shape)
    for step in steps:
        features = step(features)
    return keras.Model(inputs, features, name=name)
