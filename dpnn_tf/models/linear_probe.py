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
    model = LogisticRegression(
        C=1 / penalty, class_weight="balanced" if balance_classes else None, tol=1e-6, max_iter=1000
    )
    model.fit(np.asarray(features, float), labels)
    dense.set_weights([per_class(model.coef_.T), per_class(model.intercept_[None])[0]])


def per_class(decisions: np.ndarray) -> np.ndarray:
    """Give each class a column, where scikit-learn gives two classes one."""
    columns = decisions.reshape(len(decisions), -1)
    if columns.shape[1] > 1:
        return columns
    return np.hstack([-columns, columns]) / 2
