"""Where training runs, and what to say when that place fails."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import tensorflow as tf

from data_tools.base.findings import refusal
from dpnn_tf.training.cluster import is_clustered


@cache
def default_strategy() -> tf.distribute.Strategy:
    """The workers in ``TF_CONFIG`` if it is set, or else every visible GPU, or else the CPU."""
    if is_clustered():
        return tf.distribute.MultiWorkerMirroredStrategy()
    return tf.distribute.MirroredStrategy()


def device_type(strategy: tf.distribute.Strategy) -> str:
    return tf.DeviceSpec.from_string(strategy.extended.worker_devices[0]).device_type


def describe(strategy: tf.distribute.Strategy) -> str:
    device, replicas = device_type(strategy), strategy.num_replicas_in_sync
    return f"the {device}" if replicas == 1 else f"{replicas} {device}s"


@contextmanager
def explained(job: str) -> Iterator[None]:
    """Turn TensorFlow's errors about memory, disk and lost workers into a refusal."""
    try:
        yield
    except tf.errors.ResourceExhaustedError as error:
        raise refusal(
            job,
            "The disk or the memory ran out.",
            "Free some and run the same command to go on, or try a smaller batch in a new --out.",
        ) from error
    except tf.errors.OpError as error:
        if not is_clustered():
            raise
        raise refusal(
            job,
            f"A step failed ({type(error).__name__}), as it does when another worker has stopped.",
            "Start all the workers again with the same command to go on.",
        ) from error
