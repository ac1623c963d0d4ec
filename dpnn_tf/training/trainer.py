"""Pretraining and fine-tuning one network on whatever scans it is given."""

import zlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import tensorflow as tf

from data_tools.base.findings import refusal
from data_tools.base.parallel import ordered_map
from data_tools.base.progress import SILENT, Progress
from data_tools.records.index import PreparedData, ScanEntry
from dpnn_tf.config import Config
from dpnn_tf.models.adaptive import adapt, is_adaptive
from dpnn_tf.models.emphasis import UNLABELLED
from dpnn_tf.models.linear_probe import fit_linear_probe
from dpnn_tf.models.losses import SSIM_WINDOW
from dpnn_tf.models.network import Network, Weights, draw_kernels
from dpnn_tf.training import loop
from dpnn_tf.training.checkpoints import Checkpoint
from dpnn_tf.training.examples import Examples, chunks, traced
from dpnn_tf.training.scans import MOST_UNLABELLED, History, PretrainingScans, class_indices, sample
from dpnn_tf.training.stages import Batch, FinetuningStage, PretrainingStage, Stage
from dpnn_tf.training.strategy import explained
from dpnn_tf.training.targets import Targets
from dpnn_tf.training.tensorboard import Pictures, epoch_logger

TargetFitter = Callable[[Iterable[tuple[tf.Tensor, np.ndarray]]], Targets]
"""Chooses the targets from batches of the front end's outputs and the stored factorisations."""


@dataclass(frozen=True)
class Pretrained:
    scans: PretrainingScans
    weights: Weights
    targets: Targets | None
    history: History
    projections: dict[ScanEntry, np.ndarray] = field(default_factory=dict)
    """Filled as the folds that share this pretraining ask for them."""


@dataclass(frozen=True)
class StartingPoint:
    """A pretrained network with a fresh classifier, from which several fine-tunings may start."""

    weights: Weights
    targets: Targets | None
    unlabelled: Sequence[ScanEntry]
    projections: dict[ScanEntry, np.ndarray]
    """Of the labelled and the unlabelled scans, if the classifier adapts to them."""

    def projections_of(self, scans: Sequence[ScanEntry]) -> np.ndarray:
        return np.stack([self.projections[scan] for scan in scans])


class Trainer:
    """Holds one network, whose steps are traced once, and gives it new weights for every job.

    ``network`` must have been built in the scope of ``strategy``. Checkpoints and TensorBoard's
    events go under ``folder``. If it ``probes``, each fine-tuning starts from a linear probe.
    """

    def __init__(
        self,
        network: Network,
        data: PreparedData,
        config: Config,
        folder: Path,
        strategy: tf.distribute.Strategy,
        progress: Progress = SILENT,
        *,
        probes: bool = False,
    ) -> None:
        self.network, self._probes = network, probes
        self._data, self._config, self._folder, self._progress = data, config, folder, progress
        self._writes = strategy.extended.should_checkpoint
        _check_window(network.compression.output_shape[1:3], config)
        self._untrained = network.get_weights()
        self._examples = Examples(data, network.front_end)
        self._project = traced(network.compression)
        self._pretraining = PretrainingStage(strategy, network, config.pretraining)
        self._finetuning = FinetuningStage(strategy, network, config.finetuning, probes)
        for stage in (self._pretraining, self._finetuning):
            if stage.batch_size != stage.schedule.batch_size:
                progress.say(
                    f"A batch of {stage.schedule.batch_size} does not divide among "
                    f"{strategy.num_replicas_in_sync} replicas, so {stage.batch_size} is used."
                )

    def pretrain(self, scans: PretrainingScans, fit_targets: TargetFitter) -> Pretrained:
        """Adapt the front end to the scans, and teach the compression part their targets."""
        network = self.network
        rng = np.random.default_rng(self._seed(scans.name))
        network.set_weights(self._untrained)
        draw_kernels(network.compression, rng)
        some = sample(scans.training, self._config.pretraining.statistics_scans, rng)
        self._examples.adapt(some)
        if self._config.pretraining.loss == "none":
            return Pretrained(scans, network.get_weights(), None, {})

        self._examples.preload(scans.training + scans.validation)
        targets = fit_targets(map(self._examples.batch, chunks(some)))

        def load(batch: list[ScanEntry]) -> Batch:
            slices, stored = self._examples.batch(batch)
            return Batch(slices, targets(slices, stored), tf.ones(len(batch)))

        job = loop.Job(scans.name, load, scans.training, scans.validation, self._seed(scans.name))
        history = self._run(self._pretraining, job, self._pictures(job, targets))
        if self._examples.capacity < len(scans.training) + len(self._data.index.labelled):
            self._examples.clear()
        return Pretrained(scans, network.get_weights(), targets, {scans.name: history})

    def add_classifier(
        self, name: str, pretrained: Pretrained, labelled: Sequence[ScanEntry]
    ) -> StartingPoint:
        """Draw the classifier's weights, for fine-tuning on any part of ``labelled``."""
        network = self.network
        rng = np.random.default_rng(self._seed(name))
        network.set_weights(pretrained.weights)
        draw_kernels(network.classification, rng)
        unlabelled: list[ScanEntry] = []
        projections = pretrained.projections
        if is_adaptive(network.classification):
            pool = [scan for scan in pretrained.scans.training if not scan.diagnosis]
            unlabelled = sample(pool, MOST_UNLABELLED, rng)
            new = [scan for scan in (*labelled, *unlabelled) if scan not in projections]
            projections.update(zip(new, ordered_map(self._projection_of, new), strict=True))
        return StartingPoint(network.get_weights(), pretrained.targets, unlabelled, projections)

    def _projection_of(self, scan: ScanEntry) -> np.ndarray:
        """Project one scan alone, so that no rounding depends on which fold came first."""
        return self._project(self._examples.batch([scan])[0]).numpy()[0]

    def finetune(
        self,
        name: str,
        start: StartingPoint,
        training: Sequence[ScanEntry],
        validation: Sequence[ScanEntry],
    ) -> list[dict[str, float]]:
        """Train both parts from ``start``, and return the measures of each epoch."""
        self.network.set_weights(start.weights)
        if start.projections:
            self._fit_classifier(start, training)
        counts = np.bincount(self._labels(training))
        balanced = self._config.finetuning.balance_classes
        class_weights = counts.mean() / counts if balanced else np.ones(len(counts))

        def load(batch: list[ScanEntry]) -> Batch:
            wanted = self._labels(batch)
            weights = tf.constant(class_weights[wanted], tf.float32)
            return Batch(self._examples.batch(batch)[0], tf.constant(wanted, tf.int32), weights)

        job = loop.Job(name, load, training, validation, self._seed(name))
        return self._run(self._finetuning, job, self._pictures(job, start.targets))

    def probe(
        self, start: StartingPoint, training: Sequence[ScanEntry], validation: Sequence[ScanEntry]
    ) -> np.ndarray:
        """Fit the classifier alone, and return the validation scans' logits."""
        self._fit_classifier(start, training)
        return self.network.classification(start.projections_of(validation)).numpy()

    def _fit_classifier(self, start: StartingPoint, training: Sequence[ScanEntry]) -> None:
        """Adapt the classifier to the pretrained projections, and solve for any linear probe."""
        classifier, settings = self.network.classification, self._config.finetuning
        labels = self._labels(training)
        groups = np.concatenate([labels, np.full(len(start.unlabelled), UNLABELLED)])
        samples = start.projections_of([*training, *start.unlabelled])
        adapt(classifier, [samples], groups)
        if self._probes:
            labelled, decay = samples[: len(labels)], settings.weight_decay
            fit_linear_probe(classifier, labelled, labels, decay, settings.balance_classes)

    def logits(self, scans: Sequence[ScanEntry]) -> np.ndarray:
        """Score scans, which need no label, with the network as it stands: ``[scans, classes]``."""

        def load(batch: list[ScanEntry]) -> Batch:
            no_labels = tf.zeros(len(batch), tf.int32)
            return Batch(self._examples.batch(batch)[0], no_labels, tf.ones(len(batch)))

        with explained("scoring"):
            return loop.evaluate(self._finetuning, load, scans)["logits"]

    def _run(
        self, stage: Stage, job: loop.Job, pictures: Pictures | None
    ) -> list[dict[str, float]]:
        file = self._folder / "checkpoints" / f"{job.name.replace('/', '-')}.npz"
        checkpoint = Checkpoint(file, self._writes)
        logs = self._folder / "tensorboard" / job.name if self._writes else None
        with explained(job.name), checkpoint.lock(), epoch_logger(logs, pictures) as log:
            loop.fit(stage, job, checkpoint, log, self._progress)
        return checkpoint.history

    def _pictures(self, job: loop.Job, targets: Targets | None) -> Pictures | None:
        if targets is None:
            return None
        slices, stored = self._examples.batch((job.validation or job.training)[:3])
        return lambda: (self.network.compression(slices), targets(slices, stored))

    def _labels(self, scans: Sequence[ScanEntry]) -> np.ndarray:
        return class_indices(scans, self._data.index.classes)

    def _seed(self, name: str) -> list[int]:
        """Seed a job by its name, so that folds give the same result in any order."""
        return [self._config.study.seed, zlib.crc32(name.encode())]


def _check_window(projection_shape: tuple[int, ...], config: Config) -> None:
    if config.pretraining.loss != "none" and min(projection_shape) < SSIM_WINDOW:
        raise refusal(
            "the grid",
            f"Projections of {projection_shape} pixels are smaller than SSIM's window of 6.",
            "Run `dpnn prepare` again with a smaller data.voxel_mm.",
        )
