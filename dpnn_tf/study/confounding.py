"""How far age, sex and site give the diagnosis away, without any scan."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

from dpnn_tf.study import statistics
from dpnn_tf.study.covariates import described_covariates, first_scans
from dpnn_tf.study.predictions import as_arrays
from dpnn_tf.study.significance import association_test

CONFOUNDERS = ("age", "sex", "site")
FALSE_ALARMS = 0.01
"""The share of cohorts without any confounding in which a covariate is still found to differ."""
LEAST_SHARE = 0.25
"""A study is confounded if covariates that differ get this much of the scans' gain over chance."""
LEAST_GAIN = 0.05
"""They must also gain this much, which matters where the scans themselves are near chance."""
OUTSIDE_FOLDS = 5
"""An outside cohort has no folds, so the covariates' model is given this many."""


@dataclass(frozen=True)
class CovariateModel:
    """A logistic regression of the diagnosis on some covariates, cross-validated."""

    covariates: tuple[str, ...]
    balanced_accuracy: float
    interval: statistics.Interval | None


@dataclass(frozen=True)
class Confounding:
    chance: float
    of_scans: float
    """The balanced accuracy of the study's own method."""
    models: tuple[CovariateModel, ...]
    """Of each covariate alone and then, if there are several, of all."""
    differing: tuple[str, ...]
    """The covariates that differ between the diagnoses."""

    @property
    def strongest(self) -> CovariateModel:
        """The best model that uses a covariate which differs or, if none does, that of all."""
        relevant = [model for model in self.models if set(model.covariates) & set(self.differing)]
        return max(relevant, key=lambda model: model.balanced_accuracy, default=self.models[-1])

    @property
    def is_confounded(self) -> bool:
        return bool(self.differing) and self._explains_much

    @property
    def is_doubtful(self) -> bool:
        """Whether covariates explain much, and beat chance, in too few people to be sure."""
        interval = self.strongest.interval
        beats_chance = interval is None or interval[0] > self.chance
        return not self.differing and self._explains_much and beats_chance

    @property
    def _explains_much(self) -> bool:
        needed = max(LEAST_GAIN, LEAST_SHARE * (self.of_scans - self.chance))
        return self.strongest.balanced_accuracy - self.chance >= needed


def check_confounding(scored: pd.DataFrame, classes: Sequence[str]) -> Confounding | None:
    """Predict the diagnosis from age, sex and site, on the study's own folds.

    ``scored`` are the scans of the classes that were not refused. The result is None if they have
    only one diagnosis, or if none of the three covariates varies.
    """
    covariates = described_covariates(scored)
    names = tuple(n for n in CONFOUNDERS if n in covariates and covariates[n].nunique() > 1)
    if not names or scored["diagnosis"].nunique() < 2:
        return None
    probabilities, labels = as_arrays(scored, classes)
    people, folds = scored["person"].to_numpy(str), _folds(scored)
    weights = statistics.bootstrap_weights(people)
    models = []
    for used in dict.fromkeys([*((name,) for name in names), names]):
        features = np.hstack([_encoded(covariates[name]) for name in used])
        predicted = np.eye(len(classes))[_cross_validate(features, labels, people, folds)]
        scores = statistics.balanced_accuracy(predicted, labels, weights)
        models.append(CovariateModel(used, float(scores[0]), statistics.estimate(scores)[1]))

    first = first_scans(scored)
    differing = []
    for name in names:
        p_value = association_test(covariates.loc[first.index, name], first["diagnosis"])
        if p_value is not None and p_value < FALSE_ALARMS / len(CONFOUNDERS):
            differing.append(name)
    return Confounding(
        chance=1 / len(np.unique(labels)),
        of_scans=float(statistics.balanced_accuracy(probabilities, labels, weights[:1])[0]),
        models=tuple(models),
        differing=tuple(differing),
    )


def _folds(scored: pd.DataFrame) -> np.ndarray:
    """Give each scan's fold. Without any, people are dealt out in turn within each diagnosis."""
    if all(scored["fold"]):
        return scored["fold"].to_numpy(str)
    people = scored.drop_duplicates("person").sort_values(["diagnosis", "person"])["person"]
    fold_of = {person: turn % OUTSIDE_FOLDS for turn, person in enumerate(people)}
    return scored["person"].map(fold_of).to_numpy()


def _encoded(values: pd.Series) -> np.ndarray:
    """Give numbers in standard deviations, and a column for each word. Blanks stay NaN."""
    if pd.api.types.is_numeric_dtype(values):
        return (values / values.std()).to_numpy(float)[:, None]
    return pd.get_dummies(values, dtype=float).mask(values.isna(), axis=0).to_numpy()


def _cross_validate(
    features: np.ndarray, labels: np.ndarray, people: np.ndarray, folds: np.ndarray
) -> np.ndarray:
    """Predict each scan's class from the other folds. A blank takes their mean."""
    predicted = np.zeros(len(labels), int)
    for fold in np.unique(folds):
        tested = folds == fold
        training = ~np.isin(people, people[tested])
        if len(np.unique(labels[training])) < 2:
            predicted[tested] = np.bincount(labels[training], minlength=1).argmax()
            continue
        centred = np.nan_to_num(features - pd.DataFrame(features[training]).mean().to_numpy())
        model = LogisticRegression(class_weight="balanced", max_iter=1000)
        predicted[tested] = model.fit(centred[training], labels[training]).predict(centred[tested])
    return predicted
