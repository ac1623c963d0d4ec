"""From records to batches: cache what fits, and read the rest again each epoch."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import TypeVar

import keras
import numpy as np
import tensorflow as tf

from data_tools.base.parallel import ordered_map
from data_tools.records.index import PreparedData, ScanEntry
from dpnn_tf.models.adaptive import adapt, is_adaptive, split_at_first_adaptive

CACHE_BYTES = 5 * 2**29
_CHUNK = 8

Item = TypeVar("Item")
Example = tuple[tf.Tensor, np.ndarray]
"""A batch of one scan, and its stored factorisation."""


class Examples:
    """Scans as the front end puts them out, each with its pretraining target.

    What an adaptive front end computes before its first adaptive layer is cached too, so adapting
    it to another fold reads no record again.
    """

    def __init__(self, data: PreparedData, front_end: keras.Model) -> None:
        self._data = data
        fixed, self._adaptive = front_end, None
        floats = math.prod(front_end.output_shape[1:])
        if is_adaptive(front_end):
            fixed, self._adaptive = split_at_first_adaptive(front_end)
            self._run_adaptive = traced(self._adaptive)
            floats += math.prod(fixed.output_shape[1:])
        self._run_fixed = traced(fixed)
        self.capacity = CACHE_BYTES // (4 * floats)
        self._fixed: dict[ScanEntry, Example] = {}
        self._adapted: dict[ScanEntry, Example] = {}

    def clear(self) -> None:
        """Forget the cached scans."""
        self._fixed.clear()
        self._adapted.clear()

    def adapt(self, scans: Sequence[ScanEntry]) -> None:
        """Adapt the front end to the scans, if it has adaptive layers."""
        if self._adaptive:
            self._adapted.clear()
            volumes = [volume for volume, _ in ordered_map(self._fixed_example, scans)]
            adapt(self._adaptive, (np.concatenate(chunk) for chunk in chunks(volumes)))

    def preload(self, scans: Sequence[ScanEntry]) -> None:
        """Cache as many of the scans as there is room for, on all the cores."""
        for _ in ordered_map(self._example, scans[: self.capacity - len(self._adapted)]):
            pass

    def batch(self, scans: Sequence[ScanEntry]) -> tuple[tf.Tensor, np.ndarray]:
        """Stack the front end's outputs, and the stored factorisations."""
        inputs, targets = zip(*map(self._example, scans), strict=True)
        with tf.device("CPU"):
            return tf.concat(inputs, axis=0), np.stack(targets)

    def _example(self, scan: ScanEntry) -> Example:
        """Compute one scan at a time, so that no rounding depends on what else is in the batch."""
        if self._adaptive is None:
            return self._fixed_example(scan)
        if scan in self._adapted:
            return self._adapted[scan]
        volume, target = self._fixed_example(scan)
        return self._kept(self._adapted, scan, (self._run_adaptive(volume), target))

    def _fixed_example(self, scan: ScanEntry) -> Example:
        if scan in self._fixed:
            return self._fixed[scan]
        record = self._data.read(scan)
        return self._kept(self._fixed, scan, (self._run_fixed(record.volume[None]), record.target))

    def _kept(self, cache: dict[ScanEntry, Example], scan: ScanEntry, example: Example) -> Example:
        if len(cache) < self.capacity:
            cache[scan] = example
        return example


def traced(model: keras.Model) -> Callable[[tf.Tensor], tf.Tensor]:
    """Trace ``model`` for batches of one scan on the CPU, whose memory holds the cache."""
    one_scan = tf.TensorSpec((1, *model.input_shape[1:]))
    function = tf.function(lambda scan: model(scan), [one_scan], autograph=False)

    def run(scan: tf.Tensor) -> tf.Tensor:
        with tf.device("CPU"):
            return function(scan)

    return run


def chunks(items: Sequence[Item]) -> Iterator[list[Item]]:
    remaining = iter(items)
    while chunk := list(islice(remaining, _CHUNK)):
        yield chunk
