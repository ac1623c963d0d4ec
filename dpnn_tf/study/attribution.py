"""From the folds' trained networks to the study's projections and attribution maps."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd
import tensorflow as tf

from data_tools.base.archives import Arrays
from data_tools.base.parallel import ordered_map
from data_tools.base.progress import Progress
from data_tools.records.index import PreparedData
from dpnn_tf.methods.folds import Fold, FoldResult
from dpnn_tf.models.network import Network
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
    """Each scan is drawn by the network that held it out, against that network's training mean."""
    whole = network.whole()

    @tf.function(autograph=False)
    def draw(
        volume: tf.Tensor, mean: tf.Tensor, chosen: tf.Tensor, temperature: tf.Tensor
    ) -> dict[str, tf.Tensor]:
        def forward(volumes: tf.Tensor) -> dict[str, tf.Tensor]:
            return {"logits": whole(volumes)["logits"] / temperature}

        return {
            "projection": whole(volume[None])["projection"][0],
            "attribution": attribute(forward, volume[None], mean, chosen[None])[0],
        }

    scans = data.index.labelled
    row_of = {scan: row for row, scan in enumerate(scans)}
    probabilities, labels = as_arrays(of_the_classes(table), data.index.classes)

    def drawn(row: int, mean: tf.Tensor, temperature: tf.Tensor) -> Arrays:
        volume = data.read(scans[row]).volume
        chosen = np.arange(probabilities.shape[1]) == probabilities[row].argmax()
        maps = draw(volume, mean, chosen, temperature)
        return {"volume": volume} | {name: tensor.numpy() for name, tensor in maps.items()}

    collector = MapCollector()
    with progress.task("Attribution", len(scans)) as advance:
        for fold, result in members:
            network.set_weights(result.weights)
            mean = tf.constant(sum(data.read(s).volume for s in fold.training) / len(fold.training))
            of_row = partial(drawn, mean=mean, temperature=tf.constant(result.temperature))
            rows = [row_of[scan] for scan in fold.test if scan in row_of]
            for row, arrays in zip(rows, ordered_map(of_row, rows), strict=True):
                collector.add(row, labels[row], probabilities[row], arrays)
                advance(1)
    return collector.maps()
