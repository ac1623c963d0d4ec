"""From the folds' trained networks to the study's projections and attribution maps."""

from collections.abc import Sequence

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

    @tf.function(autograph=False)
    def draw(
        weights: Weights, temperature: tf.Tensor, volume: tf.Tensor, chosen: tf.Tensor
    ) -> dict[str, tf.Tensor]:
        def forward(volumes: tf.Tensor) -> dict[str, tf.Tensor]:
            with network.using(weights):
                outputs = whole(volumes)
            return outputs | {"logits": outputs["logits"] / temperature}

        return {
            "projection": forward(volume[None])["projection"][0],
            "attribution": attribute(forward, volume[None], mean, chosen[None])[0],
        }

    networks = [
        (tf.nest.map_structure(tf.constant, result.weights), tf.constant(result.temperature))
        for _, result in members
    ]
    held_out_by = {scan: at for at, (fold, _) in enumerate(members) for scan in fold.test}

    def explain(volume: np.ndarray, label: int, row: int | None) -> Arrays:
        chosen = np.arange(len(data.index.classes)) == label
        used = networks if row is None else [networks[held_out_by[scans[row]]]]
        drawn = [draw(*member, volume, chosen) for member in used]
        return {name: np.mean([each[name] for each in drawn], axis=0) for name in drawn[0]}

    with progress.task("Attribution", 1):
        return collector.maps(explain)
