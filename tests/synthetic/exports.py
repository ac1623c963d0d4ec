"""Exporting any Keras model as if it had been trained on some volumes."""

import numpy as np
import tensorflow as tf

from serving.export.decision import GATES
from serving.export.gates.interface import Sample
from serving.export.saved_model import Expectation, export_model
from serving.export.signatures import ModelParts, with_constant_weights
from serving.export.statistics import CohortStatistics, logit_distributions, mean_scan


def sample_of(volumes, gate, grid, labels, people=None):
    features = gate.features(tf.constant(np.float32(volumes)), grid).numpy()
    return Sample(features, np.array(labels), np.array(people or range(len(volumes))))


def parts_of(network, card, volumes):
    """The volumes are dealt to the classes in turn."""
    grid, classes = card.preprocessing.grid, len(card.classes)
    labels, gate = np.arange(len(volumes)) % classes, GATES[card.preprocessing.modality]
    patients, peaks = sample_of(volumes, gate, grid, labels), volumes.max(axis=(1, 2, 3))
    statistics = CohortStatistics(
        mean_scan(volumes, patients.people, grid),
        np.array([peaks.min(), peaks.max()]),
        np.array([volumes[labels == label].mean(axis=0) for label in range(classes)]),
        np.zeros(0),
        *logit_distributions(network(volumes)["logits"].numpy(), labels),
    )
    nobody = patients.select(np.zeros(0, int))
    forward = with_constant_weights(network)
    return ModelParts(forward, card, statistics, gate.fit(patients, nobody, grid))


def export_network(network, card, volumes, base):
    parts = parts_of(network, card, volumes)
    expectation = Expectation(volumes[:2], network(volumes[:2])["logits"].numpy())
    return export_model(parts, expectation, base), parts
