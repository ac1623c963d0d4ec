"""Where training runs."""

import os
from functools import cache

import tensorflow as tf


@cache
def default_strategy() -> tf.distribute.Strategy:
    """The workers in ``TF_CONFIG`` if it is set, or else every visible GPU, or else the CPU."""
    if os.environ.get("TF_CONFIG"):
        return tf.distribute.MultiWorkerMirroredStrategy()
    return tf.distribute.MirroredStrategy()


def describe(strategy: tf.distribute.Strategy) -> str:
    device = tf.DeviceSpec.from_string(strategy.extended.worker_devices[0]).device_type
    replicas = strategy.num_replicas_in_sync
    return f"the {device}" if replicas == 1 else f"{replicas} {device}s"
