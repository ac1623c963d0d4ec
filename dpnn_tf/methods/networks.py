"""What all networks share: how a fold is pretrained, fine-tuned and calibrated."""

from abc import abstractmethod
from collections.abc import Iterable
from functools import cached_property

import numpy as np
import tensorflow as tf

from data_tools.records.index import ScanEntry
from dpnn_tf.config import Config, Schedule
from dpnn_tf.methods.circumstances import Circumstances
from dpnn_tf.methods.folds import Fold, FoldResult
from dpnn_tf.methods.interface import Method
from dpnn_tf.models.network import Network
from dpnn_tf.training.scans import class_indices
from dpnn_tf.training.strategy import default_strategy, describe, device_type
from dpnn_tf.training.targets import Targets
from dpnn_tf.training.trainer import Pretrained, Trainer
from dpnn_tf.wording import counted


class NetworkMethod(Method):
    """A subclass gives `build` and `describe_architecture`, and may change the rest."""

    FIRST_PART = "compression"
    """What the description calls the part before the classifier."""

    _pretrained: Pretrained | None = None

    @property
    def equal_prior(self) -> bool:
        return self.config.finetuning.balance_classes

    @classmethod
    def probes(cls, config: Config) -> bool:
        """Tell whether the classifier is solved for before it is fine-tuned."""
        return False

    def build_for_training(self, on_cpu: bool) -> Network:
        """Build the same function of the same weights as `build`, in its fastest form to train."""
        index = self.data.index
        return self.build(self.config, index.preprocessing, len(index.classes))

    def fit_targets(self, batches: Iterable[tuple[tf.Tensor, np.ndarray]]) -> Targets:
        """Choose the pretraining targets: by default, each scan's own tensor factorisation."""
        return Targets.of_each_scan(np.concatenate([stored for _, stored in batches]))

    @cached_property
    def trainer(self) -> Trainer:
        strategy = default_strategy()
        self.progress.say(f"Training the {self.config.name} recipe on {describe(strategy)}.")
        with strategy.scope():
            network = self.build_for_training(on_cpu=device_type(strategy) == "CPU")
        probes = self.probes(self.config)
        return Trainer(
            network, self.data, self.config, self.folder, strategy, self.progress, probes=probes
        )

    def fit(self, fold: Fold) -> FoldResult:
        """Pretrain, unless the last fold's pretraining serves, and fine-tune.

        With a patience, one inner split stops the training and calibrates it. Without, every inner
        split is trained on for calibration, and then the whole training set. A linear probe stands
        in for all of those but the first, whose learning curves show a held-out loss.
        """
        trainer = self.trainer
        if self._pretrained is None or self._pretrained.scans != fold.pretraining:
            self._pretrained = trainer.pretrain(fold.pretraining, self.fit_targets)
        history = dict(self._pretrained.history)
        start = trainer.add_classifier(fold.name, self._pretrained, fold.training)
        job = f"{fold.name}/finetuning"
        inner_logits: list[np.ndarray] = []
        held_out: list[ScanEntry] = []
        if self.config.finetuning.patience is None:
            for number, (training, validation) in enumerate(fold.inner, start=1):
                if self.probes(self.config) and number > 1:
                    inner_logits.append(trainer.probe(start, training, validation))
                else:
                    inner_job = f"{job}-inner-{number}"
                    history[inner_job] = trainer.finetune(inner_job, start, training, validation)
                    inner_logits.append(trainer.logits(validation))
                held_out += validation
            history[job] = trainer.finetune(job, start, fold.training, ())
        else:
            training, validation = fold.inner[0]
            history[job] = trainer.finetune(job, start, training, validation)
            inner_logits.append(trainer.logits(validation))
            held_out += validation
        return FoldResult(
            test_logits=trainer.logits(fold.test),
            inner_logits=np.concatenate(inner_logits),
            inner_labels=class_indices(held_out, self.data.index.classes),
            weights=trainer.network.get_weights(),
            history=history,
        )

    @classmethod
    @abstractmethod
    def describe_architecture(cls, config: Config, circumstances: Circumstances) -> str:
        """Write the first sentences of the method's paragraph."""

    @classmethod
    def describe(cls, config: Config, circumstances: Circumstances) -> str:
        fine, splits = config.finetuning, config.study.inner_folds
        loss = "class-weighted cross-entropy" if fine.balance_classes else "cross-entropy"
        if fine.patience is None and cls.probes(config):
            calibration = (
                f"It was calibrated on {splits} inner splits of the fold's training scans, of "
                "which one was fine-tuned and the others had the linear probe alone."
            )
        elif fine.patience is None:
            calibration = (
                f"It was trained on each of {splits} inner splits for calibration, and then on all "
                "the fold's training scans."
            )
        else:
            calibration = (
                f"One of {splits} parts of the fold's training scans was held out for stopping and "
                "calibration."
            )
        sentences = [
            cls.describe_architecture(config, circumstances),
            _describe_pretraining(config, circumstances),
        ]
        if cls.probes(config):
            sentences.append(
                "The linear layer was first solved for on the pretrained maps (a linear probe), "
                "and batch normalisation kept its statistics from then on."
            )
        sentences += [
            f"The whole network was trained on {loss} with an L2 penalty of {fine.weight_decay:g} "
            f"and Adam at rates of {fine.compression_rate:g} ({cls.FIRST_PART}) and "
            f"{fine.classification_rate:g} (classification), {_describe_schedule(fine)}.",
            calibration,
        ]
        return " ".join(sentences)


def _describe_pretraining(config: Config, circumstances: Circumstances) -> str:
    stage, pool = config.pretraining, counted(circumstances.unlabelled_scans, "unlabelled scan")
    if stage.loss == "none":
        return "It was not pretrained."
    if circumstances.pretrained_once:
        scans = f"once, on {pool} of other people"
    elif circumstances.unlabelled_scans:
        scans = f"in each fold, on its training scans and {pool}"
    else:
        scans = "in each fold, on its training scans"
    loss = "MSE / 2 \N{MINUS SIGN} SSIM" if stage.loss == "mse_ssim" else "MSE / 2"
    return (
        f"The compression was pretrained to reproduce a tensor factorisation, {scans}, with a loss "
        f"of {loss} and Adam at a rate of {stage.learning_rate:g}, {_describe_schedule(stage)}."
    )


def _describe_schedule(stage: Schedule) -> str:
    epochs = counted(stage.max_epochs, "epoch")
    if stage.patience is None:
        clauses = [f"in batches of {stage.batch_size} for {epochs}"]
    else:
        clauses = [
            f"in batches of {stage.batch_size} for at most {epochs}",
            f"stopping after {stage.patience} without a lower validation loss and keeping the best",
        ]
    if stage.least_batches > 1:
        clauses.append(f"an epoch having at least {stage.least_batches} batches")
    if stage.cosine_decay:
        clauses.append("with cosine decay of the rate")
    return ", ".join(clauses)
