"""From records to batches: cache what fits, and read the rest again each epoch."""

from collections.abc import Iterator, Sequence
from itertools import islice

import keras
import numpy as np
import tensorflow as tf

from data_tools.records.index import PreparedData, ScanEntry

CACHE_BYTES = 5 * 2**29
_CHUNK = 8


class Examples:
    """Scans as the front end puts them out, each with its pretraining target."""

    def __init__(self, data: PreparedData, front_end: keras.Model) -> None:
        self._data = data
        volumes = tf.TensorSpec(front_end.input_shape)
        self._front_end = tf.function(lambda v: front_end(v), [volumes], autograph=False)
        self.capacity = CACHE_BYTES // (4 * int(np.prod(front_end.output_shape[1:])))
        self._cache: dict[tuple[str, int], tuple[tf.Tensor, np.ndarray]] = {}

    def clear(self) -> None:
        """Call when the front end has changed, or the cached scans are no longer wanted."""
        self._cache.clear()

    def volumes(self, scans: Sequence[ScanEntry]) -> Iterator[np.ndarray]:
        """The scans as they were prepared, a few to a batch."""
        for chunk in chunks(scans):
            yield np.stack([self._data.read(scan).volume for scan in chunk])

    def batch(self, scans: Sequence[ScanEntry]) -> tuple[tf.Tensor, np.ndarray]:
        """The front end's outputs and the stored factorisations, both stacked."""
        with tf.device("CPU"):
            inputs, targets = zip(*map(self._example, scans), strict=True)
            return tf.concat(inputs, axis=0), np.stack(targets)

    def _example(self, scan: ScanEntry) -> tuple[tf.Tensor, np.ndarray]:
        """One scan at a time, so that no rounding depends on what else is in the batch."""
        place = scan.shard, scan.offset
        if place in self._cache:
            return self._cache[place]
        record = self._data.read(scan)
        example = self._front_end(record.volume[None]), record.target
        if len(self._cache) < self.capacity:
            self._cache[place] = example
        return example


def chunks(scans: Sequence[ScanEntry], size: int = _CHUNK) -> Iterator[list[ScanEntry]]:
    remaining = iter(scans)
    while chunk := list(islice(remaining, size)):
        yield chunk
