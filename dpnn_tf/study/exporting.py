"""From the folds' trained networks to the exported ensemble."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import tensorflow as tf

from data_tools.base.parallel import ordered_map
from data_tools.base.privacy import MIN_SUBJECTS_PER_GROUP
from data_tools.cohort.diagnoses import is_control
from data_tools.records.index import PreparedData, ScanEntry
from data_tools.scan.intensity import scale_intensity
from dpnn_tf.methods.folds import FoldResult
from dpnn_tf.methods.interface import Method
from dpnn_tf.models.ensemble import build_ensemble
from dpnn_tf.models.network import Network
from dpnn_tf.study.deciding import people_of
from dpnn_tf.study.metrics import Metrics
from dpnn_tf.study.model_card import model_card
from dpnn_tf.training.scans import class_indices
from serving.export.decision import DecisionRule
from serving.export.saved_model import Expectation, export_model
from serving.export.signatures import ModelParts, with_constant_weights
from serving.export.statistics import CohortStatistics, logit_distributions, mean_scan

_PROBES = 4
"""The export is compared with its members on this many scans."""


def export_ensemble(
    method: Method,
    network: Network,
    results: Sequence[FoldResult],
    probabilities: np.ndarray,
    rule: DecisionRule,
    metrics: Metrics,
    base: Path,
) -> None:
    """Export the mean of the members' calibrated logits.

    ``probabilities`` are the out-of-fold ones of the labelled scans.
    """
    weights = [result.weights for result in results]
    ensemble = build_ensemble(network, weights, [result.temperature for result in results])
    parts = ModelParts(
        forward=with_constant_weights(ensemble),
        card=model_card(method, len(results), rule, metrics),
        statistics=_statistics(method.data, probabilities),
        gate=rule.gate,
    )
    export_model(parts, _members_answers(method.data, network, results), base)


def _statistics(data: PreparedData, probabilities: np.ndarray) -> CohortStatistics:
    index = data.index
    grid, peaks = index.preprocessing.grid, []

    def read(scan: ScanEntry) -> np.ndarray:
        volume = data.read(scan).volume
        peaks.append(max(volume.max(), -volume.min()))
        return volume

    def mean_of(scans: Sequence[ScanEntry]) -> np.ndarray | None:
        if len(set(people_of(scans))) < MIN_SUBJECTS_PER_GROUP:
            return None
        return mean_scan(ordered_map(read, scans), people_of(scans), grid)

    mean = mean_scan(ordered_map(read, index.labelled), people_of(index.labelled), grid)
    filled = [peak for peak in peaks if peak] or [1.0]
    class_means, healthy = [], None
    if index.preprocessing.modality == "fdg":
        for name in index.classes:
            own = mean_of([scan for scan in index.labelled if scan.diagnosis == name])
            class_means.append(mean if own is None else own)
        healthy = mean_of([s for s in index.others if is_control(str(s.diagnosis), index.settings)])
    logits = np.log(np.maximum(probabilities, 1e-30))
    return CohortStatistics(
        mean,
        np.array([min(filled), max(filled)]),
        np.array(class_means, np.float32),
        np.zeros(0, np.float32) if healthy is None else healthy,
        *logit_distributions(logits, class_indices(index.labelled, index.classes)),
    )


def _members_answers(
    data: PreparedData, network: Network, results: Sequence[FoldResult]
) -> Expectation:
    """Run a few training scans through each member as it was trained."""
    intensity = data.index.preprocessing.intensity
    probes = [data.read(scan).volume for scan in data.index.labelled[:_PROBES]]
    volumes = np.array([scale_intensity(volume, intensity) for volume in probes])
    whole, logits = network.whole(), []
    for result in results:
        network.set_weights(result.weights)
        logits.append(whole(tf.constant(volumes))["logits"] / result.temperature)
    return Expectation(volumes, np.mean(logits, axis=0))
