"""Where training runs, and what to say when that place fails."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import tensorflow as tf

from data_tools.base.findings import refusal
from dpnn_tf.training.cluster import is_clustered
from serving.cuda import why_no_gpu


@cache
def default_strategy() -> tf.distribute.Strategy:
    """Return the strategy of the workers in ``TF_CONFIG``, or else of every GPU, or else the CPU.

    With a GPU, this also makes the whole process use full float32 and deterministic kernels.
    """
    if tf.config.list_physical_devices("GPU"):
        # TF32 rounds a product's inputs to 10 bits, and the export computes in float32 on a CPU.
        tf.config.experimental.enable_tensor_float_32_execution(False)
        tf.config.experimental.enable_op_determinism()
    if is_clustered():
        return tf.distribute.MultiWorkerMirroredStrategy()
    return tf.distribute.MirroredStrategy()


def device_type(strategy: tf.distribute.Strategy) -> str:
    """Return "CPU" or "GPU"."""
    return tf.DeviceSpec.from_string(strategy.extended.worker_devices[0]).device_type


def describe(strategy: tf.distribute.Strategy) -> str:
    """Name the devices to end "Training on ...", with the reason if a GPU seems to lie idle."""
    device, replicas = device_type(strategy), strategy.num_replicas_in_sync
    devices = f"the {device}" if replicas == 1 else f"{replicas} {device}s"
    if not tf.config.list_physical_devices("GPU") and (reason := why_no_gpu()):
        return f"{devices}, because {reason}"
    return devices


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
