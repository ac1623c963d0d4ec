"""Logical devices must be set before TensorFlow starts, so the work runs in a child process."""

import subprocess
import sys

import numpy as np


def train_on_logical_cpus(file, replicas, batch_size):
    from serving.runtime import load_tensorflow

    load_tensorflow()
    import tensorflow as tf

    from data_tools.scan.grid import Grid
    from dpnn_tf.config import Finetuning
    from dpnn_tf.methods.paper import paper_network
    from dpnn_tf.models.network import draw_kernels
    from dpnn_tf.training.stages import Batch, FinetuningStage

    cpu = tf.config.list_physical_devices("CPU")[0]
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
    grid = Grid(shape=(16, 20, 17), voxel_mm=8, origin_mm=(0, 0, 0))
    rng = np.random.default_rng(0)
    strategy = tf.distribute.MirroredStrategy([f"CPU:{n}" for n in range(replicas)])
    with strategy.scope():
        network = paper_network(grid.shape, 3, tiled=True)
    for part in network.parts:
        draw_kernels(part, rng)
    stage = FinetuningStage(strategy, network, Finetuning(batch_size=batch_size, weight_decay=0.1))
    for _ in range(3):
        tiles = network.front_end(rng.random((stage.batch_size, *grid.shape), np.float32))
        labels = tf.constant(rng.integers(3, size=stage.batch_size), tf.int32)
        losses = stage.train(Batch(tiles, labels, tf.ones(stage.batch_size)))["loss"]
    np.save(file, np.concatenate([*map(np.ravel, network.get_weights().values()), losses]))


def weights_and_losses(folder, replicas, batch_size):
    file = folder / f"{replicas}-{batch_size}.npy"
    subprocess.run([sys.executable, __file__, file, str(replicas), str(batch_size)], check=True)
    return np.load(file)


def test_two_replicas_give_one_devices_weights_also_when_the_batch_does_not_divide(tmp_path):
    """A batch of 9 is rounded up to 10."""
    two, one = weights_and_losses(tmp_path, 2, 9), weights_and_losses(tmp_path, 1, 10)
    np.testing.assert_allclose(two, one, rtol=1e-5, atol=5e-6, equal_nan=False)


if __name__ == "__main__":
    train_on_logical_cpus(sys.argv[1], *map(int, sys.argv[2:]))
