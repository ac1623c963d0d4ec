"""Solving for a classifier's last layer, which is a logistic regression on what comes before."""

import keras
import numpy as np
from sklearn.linear_model import LogisticRegression


def fit_linear_probe(
    classification: keras.Model,
    projections: np.ndarray,
    labels: np.ndarray,
    weight_decay: float,
    balance_classes: bool,
) -> None:
    """Set the last, dense layer of a chain to the minimum of the fine-tuning loss.

    That loss is the mean cross-entropy plus ``weight_decay / 2`` times the squared kernel.
    """
    _, *layers, dense = classification.layers
    features = projections
    for layer in layers:
        features = layer(features)
    penalty = len(labels) * max(weight_decay, 1e-9)
    if dense.units == 2:
        penalty /= 2  # scikit-learn's one vector becomes two of half its length.
    model = fit_logistic(np.asarray(features, float), labels, penalty, balance_classes, 1e-6)
    dense.set_weights([per_class(model.coef_.T), per_class(model.intercept_[None])[0]])


def fit_logistic(
    features: np.ndarray,
    labels: np.ndarray,
    penalty: float,
    balance_classes: bool = True,
    tolerance: float = 1e-4,
) -> LogisticRegression:
    """Minimise the summed cross-entropy plus ``penalty / 2`` times the squared weights."""
    class_weight = "balanced" if balance_classes else None
    model = LogisticRegression(class_weight=class_weight, tol=tolerance, max_iter=1000)
    # The penalty's parameter is C up to scikit-learn 1.9 and alpha after; this suits both.
    return model.fit(features, labels, sample_weight=np.full(len(labels), 1 / penalty))


def per_class(decisions: np.ndarray) -> np.ndarray:
    """Give each class a column, where scikit-learn gives two classes one."""
    columns = decisions.reshape(len(decisions), -1)
    if columns.shape[1] > 1:
        return columns
    return np.hstack([-columns, columns]) / 2
