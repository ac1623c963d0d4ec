"""What TensorBoard shows of one stage of one fold."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import tensorflow as tf

IMAGE_INTERVAL_EPOCHS = 5

Pictures = Callable[[], tuple[tf.Tensor, tf.Tensor]]
"""Gives a few scans' projections and their targets, both ``[scans, y, z, maps]``."""


@contextmanager
def epoch_logger(
    folder: Path | None, pictures: Pictures | None
) -> Iterator[Callable[[int, dict[str, float]], None]]:
    """Yields a function that logs an epoch's measures, or without a folder does nothing."""
    if folder is None:
        yield lambda epoch, measures: None
        return

    def log(epoch: int, measures: dict[str, float]) -> None:
        with writer.as_default(step=epoch + 1):
            for name, value in measures.items():
                # "validation_loss" becomes "loss/validation", which groups the charts.
                tf.summary.scalar("/".join(reversed(name.split("_"))), value)
            if pictures and (epoch == 0 or (epoch + 1) % IMAGE_INTERVAL_EPOCHS == 0):
                tf.summary.image("projection beside target", _side_by_side(*pictures()))

    with closing(tf.summary.create_file_writer(str(folder))) as writer:
        yield log


def _side_by_side(projections: tf.Tensor, targets: tf.Tensor) -> np.ndarray:
    """Make one upright grey image per scan, with a row for each map."""
    pairs = np.concatenate([projections, targets], axis=1)
    upright = pairs.transpose(0, 3, 2, 1)[:, :, ::-1]
    return upright.reshape(len(pairs), -1, pairs.shape[1], 1)
