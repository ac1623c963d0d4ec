"""From the folds' trained networks to the study's projections and attribution maps."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import pandas as pd
import tensorflow as tf

from data_tools.base.archives import Arrays
from data_tools.base.parallel import ordered_map
from data_tools.base.progress import Progress
from data_tools.records.index import PreparedData
from dpnn_tf.methods.folds import Fold, FoldResult
from dpnn_tf.models.network import Network, Weights
from dpnn_tf.study.maps import MapCollector, StudyMaps
from dpnn_tf.study.predictions import as_arrays, of_the_classes
from serving.export.attribution import attribute

Member = tuple[Weights, tf.Tensor]
"""A fold's weights and its temperature."""


def held_out_maps(
    data: PreparedData,
    network: Network,
    members: Sequence[tuple[Fold, FoldResult]],
    table: pd.DataFrame,
    progress: Progress,
) -> StudyMaps:
    """Explain each mistake by the network that held it out, and each class's mean by them all."""
    whole, scans = network.whole(), data.index.labelled
    probabilities, labels = as_arrays(of_the_classes(table), data.index.classes)
    collector, mean = MapCollector(), np.zeros(data.index.preprocessing.grid.shape, np.float32)
    for row, volume in enumerate(ordered_map(lambda scan: data.read(scan).volume, scans)):
        collector.add(row, labels[row], probabilities[row], volume)
        mean += volume
    mean /= len(scans)

    def forward(member: Member, volumes: tf.Tensor) -> dict[str, tf.Tensor]:
        weights, temperature = member
        with network.using(weights):
            outputs = whole(volumes)
        return outputs | {"logits": outputs["logits"] / temperature}

    def projection(member: Member, volume: tf.Tensor) -> tf.Tensor:
        return forward(member, volume[None])["projection"][0]

    def attribution(member: Member, volume: tf.Tensor, label: tf.Tensor) -> tf.Tensor:
        chosen = tf.range(len(data.index.classes)) == label
        return attribute(partial(forward, member), volume[None], mean, chosen[None])[0]

    networks = [
        (tf.nest.map_structure(tf.constant, result.weights), tf.constant(result.temperature))
        for _, result in members
    ]
    held_out_by = {scan: at for at, (fold, _) in enumerate(members) for scan in fold.test}
    project = _traced(projection, networks[0], tf.constant(mean))
    attribute_to = _traced(attribution, networks[0], tf.constant(mean), tf.constant(0))

    def explain(volume: np.ndarray, label: int | None, row: int | None) -> Arrays:
        used = networks if row is None else [networks[held_out_by[scans[row]]]]
        scan = tf.constant(volume, tf.float32)
        arrays = {"projection": np.mean([project(member, scan) for member in used], axis=0)}
        if label is not None:
            of_members = [attribute_to(member, scan, np.int32(label)) for member in used]
            arrays["attribution"] = np.mean(of_members, axis=0)
        return arrays

    with progress.task("Attribution", 1):
        return collector.maps(explain)


def _traced(function: Callable[..., tf.Tensor], *example: object) -> Callable[..., tf.Tensor]:
    return tf.function(function, autograph=False).get_concrete_function(*example)
