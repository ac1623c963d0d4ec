"""The paper's fine-tuning step, fed from TFRecords, against the same network written plainly.

Each contender runs in a process of its own, with the environment as the user left it. All keep the
decoded scans in memory after a first epoch, which is not timed. They take turns over several
rounds, and each is judged by its median round. PyTorch joins if it is installed.
"""

import importlib.util
import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path

SCANS, BATCH, TIMED_EPOCHS, ROUNDS = 200, 10, 5, 3
WIDTHS = (79, 39, 19, 9, 4, 1, 4, 8, 16, 32, 64)
SIGMOID_BLOCK, POOLED_BLOCKS = 4, range(5, 9)


def ours(folder, on_epoch):
    from serving.runtime import load_tensorflow

    load_tensorflow()
    import tensorflow as tf

    from data_tools.base.progress import SILENT
    from data_tools.records.index import PreparedData
    from dpnn_tf.config import load_config
    from dpnn_tf.methods.paper import paper_network
    from dpnn_tf.training import loop
    from dpnn_tf.training.checkpoints import Checkpoint
    from dpnn_tf.training.examples import Examples
    from dpnn_tf.training.scans import class_indices
    from dpnn_tf.training.stages import Batch, FinetuningStage
    from dpnn_tf.training.strategy import default_strategy

    data, strategy = PreparedData.open(folder), default_strategy()
    epochs = [f"finetuning.max_epochs={TIMED_EPOCHS + 1}", "finetuning.patience=null"]
    config = load_config("paper", epochs)
    with strategy.scope():
        network = paper_network(data.index.preprocessing.grid.shape, classes=3, tiled=True)
    examples = Examples(data, network.front_end)

    def load(scans):
        labels = tf.constant(class_indices(scans, data.index.classes), tf.int32)
        return Batch(examples.batch(scans)[0], labels, tf.ones(len(scans)))

    stage = FinetuningStage(strategy, network, config.finetuning)
    job = loop.Job("benchmark", load, data.index.labelled, (), [0])
    loop.fit(stage, job, Checkpoint(folder / "none", False), lambda *_: on_epoch(), SILENT)


def keras_fit(folder, on_epoch):
    import keras
    import tensorflow as tf
    from keras import layers

    def parse(number, record):
        features = {
            "volume": tf.io.FixedLenFeature([], tf.string),
            "unit": tf.io.FixedLenFeature([], tf.float32),
        }
        example = tf.io.parse_single_example(record, features)
        volume = tf.cast(tf.io.decode_raw(example["volume"], tf.float16), tf.float32)
        volume = tf.reshape(volume * example["unit"], [79, 95, 69])
        return tf.transpose(volume, [1, 2, 0]), number % 3

    records = tf.data.TFRecordDataset(sorted(map(str, folder.rglob("*.tfrecord*"))))
    dataset = records.enumerate().map(parse, tf.data.AUTOTUNE).cache().shuffle(SCANS)
    dataset = dataset.repeat().batch(BATCH, drop_remainder=True).prefetch(tf.data.AUTOTUNE)

    inputs = x = keras.Input((95, 69, 79))
    for block, width in enumerate(WIDTHS[1:]):
        x = layers.Conv2D(width, 3, padding="same", kernel_regularizer=keras.regularizers.L2(5e-6))(
            x
        )
        x = layers.BatchNormalization()(x)
        x = layers.Activation("sigmoid" if block == SIGMOID_BLOCK else "relu")(x)
        x = layers.MaxPooling2D(padding="same")(x) if block in POOLED_BLOCKS else x
    model = keras.Model(inputs, layers.Dense(3)(layers.GlobalAveragePooling2D()(x)))
    assert sum(weight.numpy().size for weight in model.trainable_weights) == 61_596
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(keras.optimizers.Adam(1e-4), loss)
    model.fit(
        dataset,
        epochs=TIMED_EPOCHS + 1,
        steps_per_epoch=SCANS // BATCH,
        callbacks=[keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: on_epoch())],
        verbose=0,
    )


def pytorch(folder, on_epoch, layout):
    import torch
    from torch import nn

    from data_tools.records.index import PreparedData

    data, layout = PreparedData.open(folder), getattr(torch, layout)
    scans = torch.stack([torch.from_numpy(data.read(s).volume) for s in data.index.labelled])
    scans, labels = scans.contiguous(memory_format=layout), torch.arange(SCANS) % 3
    blocks = []
    for block, (before, after) in enumerate(pairwise(WIDTHS)):
        blocks += [nn.Conv2d(before, after, 3, padding=1, bias=False), nn.BatchNorm2d(after)]
        blocks += [nn.Sigmoid() if block == SIGMOID_BLOCK else nn.ReLU(inplace=True)]
        blocks += [nn.MaxPool2d(2, ceil_mode=True)] if block in POOLED_BLOCKS else []
    model = nn.Sequential(*blocks, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, 3))
    optimiser = torch.optim.Adam(
        model.to(memory_format=layout).parameters(), 1e-4, weight_decay=1e-5
    )
    for _ in range(TIMED_EPOCHS + 1):
        for rows in torch.randperm(SCANS).split(BATCH):
            optimiser.zero_grad()
            batch = scans[rows].contiguous(memory_format=layout)
            nn.functional.cross_entropy(model(batch), labels[rows]).backward()
            optimiser.step()
        on_epoch()


def keras_fit_without_onednn(*arguments):
    """What an untouched environment is on a CPU without VNNI. This is not the main comparison."""
    os.environ["TF_ENABLE_ONEDNN_OPTS"] = "0"
    keras_fit(*arguments)


CONTENDERS = {
    "dpnn-tf": ours,
    "Keras fit": keras_fit,
    "Keras fit, oneDNN off": keras_fit_without_onednn,
    "PyTorch, channels last": lambda *arguments: pytorch(*arguments, "channels_last"),
    "PyTorch, channels first": lambda *arguments: pytorch(*arguments, "contiguous_format"),
}


def contend(name, folder):
    ends = []
    CONTENDERS[name](Path(folder), lambda: ends.append(time.perf_counter()))
    rate = SCANS / statistics.median(after - before for before, after in pairwise(ends))
    print(json.dumps([rate, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20]))


def main():
    from data_tools.simulator import simulate
    from dpnn_tf import api

    with tempfile.TemporaryDirectory() as scratch:
        sheet = simulate(Path(scratch, "cohort"), {"PD": 100, "MSA": 60, "PSP": SCANS - 160})
        folder = api.prepare(sheet, Path(scratch, "data")).folder
        has_torch = importlib.util.find_spec("torch")
        rounds = {name: [] for name in CONTENDERS if has_torch or not name.startswith("PyTorch")}
        for name in [*rounds] * ROUNDS:
            command = [sys.executable, "-m", "benchmarks.training_step", name, str(folder)]
            done = subprocess.run(command, capture_output=True, text=True, check=True)
            rounds[name].append(json.loads(done.stdout))
            if name == "Keras fit":
                onednn = "on" if "oneDNN custom operations are on" in done.stderr else "off"
    our_rate, _ = statistics.median_low(rounds["dpnn-tf"])
    for name, results in rounds.items():
        rate, gigabytes = statistics.median_low(results)
        spread = f"({min(results)[0]:.0f}-{max(results)[0]:.0f})"
        ratio = "" if name == "dpnn-tf" else f"dpnn-tf is {our_rate / rate:.2f}x"
        print(f"{name:24} {rate:4.0f} {spread:9} scans/s  {gigabytes:.1f} GB  {ratio}")
    print(f"Untouched, Keras had oneDNN {onednn}." + " PyTorch is not installed." * (not has_torch))


if __name__ == "__main__":
    contend(*sys.argv[1:]) if sys.argv[1:] else main()
