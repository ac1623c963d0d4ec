"""Pretraining and fine-tuning a network for one fold after another."""

import zlib
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import tensorflow as tf

from data_tools.base.findings import refusal
from data_tools.base.progress import SILENT, Progress
from data_tools.records.index import PreparedData, ScanEntry
from dpnn_tf.config import Config
from dpnn_tf.models.adaptive import adapt, is_adaptive
from dpnn_tf.models.emphasis import UNLABELLED
from dpnn_tf.models.losses import SSIM_WINDOW
from dpnn_tf.models.network import Weights, build_network, draw_kernels
from dpnn_tf.study.fold_results import FoldResult, History
from dpnn_tf.study.splits import Fold, PretrainingScans, class_indices
from dpnn_tf.training import loop
from dpnn_tf.training.checkpoints import Checkpoint
from dpnn_tf.training.examples import Examples, chunks
from dpnn_tf.training.stages import Batch, FinetuningStage, PretrainingStage, Stage
from dpnn_tf.training.strategy import device_type, explained
from dpnn_tf.training.targets import Targets
from dpnn_tf.training.tensorboard import Pictures, epoch_logger

MOST_SAMPLES = 400
"""Statistics of the pretraining scans come from at most this many."""

Start = Callable[[Sequence[ScanEntry]], None]


class Trainer:
    """Holds one network, whose steps are traced once, and gives it new weights for every fold."""

    def __init__(
        self,
        data: PreparedData,
        config: Config,
        folder: Path,
        strategy: tf.distribute.Strategy,
        progress: Progress = SILENT,
    ) -> None:
        self._data, self._config, self._folder, self._progress = data, config, folder, progress
        self._writes = strategy.extended.should_checkpoint
        index, on_cpu = data.index, device_type(strategy) == "CPU"
        with strategy.scope():
            self.network = build_network(
                config.network, index.preprocessing, len(index.classes), tiled=on_cpu
            )
        _check_window(self.network.compression.output_shape[1:3], config)
        self._untrained = self.network.get_weights()
        self._examples = Examples(data, self.network.front_end)
        self._pretraining = PretrainingStage(strategy, self.network, config.pretraining)
        self._finetuning = FinetuningStage(strategy, self.network, config.finetuning)
        self._pretrained: tuple[PretrainingScans, Weights, Targets | None, History] | None = None
        for stage in (self._pretraining, self._finetuning):
            if stage.batch_size != stage.schedule.batch_size:
                progress.say(
                    f"A batch of {stage.schedule.batch_size} does not divide among "
                    f"{strategy.num_replicas_in_sync} replicas, so {stage.batch_size} is used."
                )

    def fit(self, fold: Fold) -> FoldResult:
        """With a patience, one inner split stops the training and calibrates it.

        Without, every inner split is trained on for calibration, and then the whole training set.
        """
        if self._pretrained is None or self._pretrained[0] != fold.pretraining:
            self._pretrained = (fold.pretraining, *self._pretrain(fold.pretraining))
        _, pretrained, targets, history = self._pretrained
        history = dict(history)
        start = self._start_classifier(fold, pretrained)
        stops_early = self._config.finetuning.patience is not None
        inner = fold.inner[:1] if stops_early else fold.inner
        inner_logits = []
        for number, (training, validation) in enumerate(inner, start=1):
            name = f"{fold.name}/finetuning" + ("" if stops_early else f"-inner-{number}")
            history[name] = self._finetune(name, start, training, validation, targets)
            inner_logits.append(self._logits(validation))
        if not stops_early:
            name = f"{fold.name}/finetuning"
            history[name] = self._finetune(name, start, fold.training, (), targets)
        return FoldResult(
            test_logits=self._logits(fold.test),
            inner_logits=np.concatenate(inner_logits),
            inner_labels=self._labels([scan for _, validation in inner for scan in validation]),
            weights=self.network.get_weights(),
            history=history,
        )

    def _pretrain(self, scans: PretrainingScans) -> tuple[Weights, Targets | None, History]:
        network, settings = self.network, self._config.network
        rng = np.random.default_rng(self._seed(scans.name))
        network.set_weights(self._untrained)
        draw_kernels(network.compression, rng)
        sample = _sample(scans.training, rng)
        if is_adaptive(network.front_end):
            self._examples.clear()
            adapt(network.front_end, self._examples.volumes(sample))
        if self._config.pretraining.loss == "none":
            return network.get_weights(), None, {}

        batches = map(self._examples.batch, chunks(sample))
        if settings.kind == "paper":
            targets = Targets.of_each_scan(np.concatenate([stored for _, stored in batches]))
        else:
            targets = Targets.of_the_cohort(np.concatenate([s for s, _ in batches]), settings.maps)

        def load(batch: list[ScanEntry]) -> Batch:
            slices, stored = self._examples.batch(batch)
            return Batch(slices, targets(slices, stored), tf.ones(len(batch)))

        job = loop.Job(scans.name, load, scans.training, scans.validation, self._seed(scans.name))
        history = self._run(self._pretraining, job, self._pictures(job, targets))
        if self._examples.capacity < len(scans.training) + len(self._data.index.labelled):
            self._examples.clear()
        return network.get_weights(), targets, {scans.name: history}

    def _start_classifier(self, fold: Fold, pretrained: Weights) -> Start:
        """A function that readies the network to be fine-tuned on some of the fold's scans."""
        network = self.network
        rng = np.random.default_rng(self._seed(fold.name))
        network.set_weights(pretrained)
        draw_kernels(network.classification, rng)
        weights = network.get_weights()
        if not is_adaptive(network.classification):
            return lambda training: network.set_weights(weights)

        pool = _sample([scan for scan in fold.pretraining.training if not scan.diagnosis], rng)
        projections: dict[ScanEntry, np.ndarray] = {}
        for chunk in chunks([*fold.training, *pool], 32):
            maps = network.compression(self._examples.batch(chunk)[0]).numpy()
            projections.update(zip(chunk, maps, strict=True))

        def start(training: Sequence[ScanEntry]) -> None:
            network.set_weights(weights)
            labels = np.concatenate([self._labels(training), np.full(len(pool), UNLABELLED)])
            samples = np.stack([projections[scan] for scan in (*training, *pool)])
            adapt(network.classification, [samples], labels)

        return start

    def _finetune(
        self,
        name: str,
        start: Start,
        training: Sequence[ScanEntry],
        validation: Sequence[ScanEntry],
        targets: Targets | None,
    ) -> list[dict[str, float]]:
        start(training)
        counts = np.bincount(self._labels(training))
        balanced = self._config.finetuning.balance_classes
        class_weights = counts.mean() / counts if balanced else np.ones(len(counts))
        job = loop.Job(name, self._loader(class_weights), training, validation, self._seed(name))
        return self._run(self._finetuning, job, self._pictures(job, targets))

    def _run(
        self, stage: Stage, job: loop.Job, pictures: Pictures | None
    ) -> list[dict[str, float]]:
        file = self._folder / "checkpoints" / f"{job.name.replace('/', '-')}.npz"
        checkpoint = Checkpoint(file, self._writes)
        logs = self._folder / "tensorboard" / job.name if self._writes else None
        with explained(job.name), checkpoint.lock(), epoch_logger(logs, pictures) as log:
            loop.fit(stage, job, checkpoint, log, self._progress)
        return checkpoint.history

    def _logits(self, scans: Sequence[ScanEntry]) -> np.ndarray:
        load = self._loader(np.ones(len(self._data.index.classes)))
        with explained("scoring"):
            return loop.evaluate(self._finetuning, load, scans)["logits"]

    def _loader(self, class_weights: np.ndarray) -> loop.Loader:
        def load(batch: list[ScanEntry]) -> Batch:
            labels = self._labels(batch)
            weights = tf.constant(class_weights[labels], tf.float32)
            return Batch(self._examples.batch(batch)[0], tf.constant(labels, tf.int32), weights)

        return load

    def _pictures(self, job: loop.Job, targets: Targets | None) -> Pictures | None:
        if targets is None:
            return None
        slices, stored = self._examples.batch((job.validation or job.training)[:3])
        return lambda: (self.network.compression(slices), targets(slices, stored))

    def _labels(self, scans: Sequence[ScanEntry]) -> np.ndarray:
        return class_indices(scans, self._data.index.classes)

    def _seed(self, name: str) -> list[int]:
        """Each job's randomness is its own, so folds give the same result in any order."""
        return [self._config.study.seed, zlib.crc32(name.encode())]


def _check_window(projection_shape: tuple[int, ...], config: Config) -> None:
    if config.pretraining.loss != "none" and min(projection_shape) < SSIM_WINDOW:
        raise refusal(
            "the grid",
            f"Projections of {projection_shape} pixels are smaller than SSIM's window of 6.",
            "Run `dpnn prepare` again with a smaller data.voxel_mm.",
        )


def _sample(scans: Sequence[ScanEntry], rng: np.random.Generator) -> list[ScanEntry]:
    return [scans[at] for at in rng.permutation(len(scans))[:MOST_SAMPLES]]
