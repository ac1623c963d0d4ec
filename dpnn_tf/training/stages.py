"""The two stages' steps. Each is traced once and then serves every fold."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import keras
import tensorflow as tf

from dpnn_tf.config import Finetuning, Pretraining, Schedule
from dpnn_tf.models.losses import mean_squared_error, structural_similarity
from dpnn_tf.models.network import Network

Measures = dict[str, tf.Tensor]
"""One value per scan under each name; ``loss`` is the one that is minimised."""


class Batch(NamedTuple):
    inputs: tf.Tensor
    wanted: tf.Tensor
    """Target maps in pretraining, class indices in fine-tuning."""
    weights: tf.Tensor


class Stage:
    """A custom train step in which each part has an Adam optimiser, and so a rate, of its own."""

    def __init__(
        self,
        strategy: tf.distribute.Strategy,
        schedule: Schedule,
        rates: Mapping[keras.Model, float],
        weight_decay: float = 0.0,
    ) -> None:
        self.strategy, self.schedule = strategy, schedule
        replicas = strategy.num_replicas_in_sync
        self.batch_size = math.ceil(schedule.batch_size / replicas) * replicas
        """Rounded up to divide among the replicas: an empty one would make batch norm NaN."""
        self._rates, self._weight_decay = rates, weight_decay
        with strategy.scope():
            self._optimisers = {part: keras.optimizers.Adam(epsilon=1e-8) for part in rates}
            for part, optimiser in self._optimisers.items():
                optimiser.build(part.trainable_variables)
        self.model_variables = [v for part in rates for v in part.weights]
        self.optimiser_variables = [v for o in self._optimisers.values() for v in o.variables]
        self._run = tf.function(self._distribute, autograph=False)

    def measure(self, batch: Batch, training: bool) -> Measures:
        raise NotImplementedError

    def reset_optimisers(self) -> None:
        for variable in self.optimiser_variables:
            variable.assign(tf.zeros(variable.shape, variable.dtype))

    def rates(self, factor: float) -> dict[str, float]:
        return {part.name: factor * rate for part, rate in self._rates.items()}

    def train(self, batch: Batch, rate_factor: float = 1.0) -> Measures:
        """Make one update from a batch of exactly `batch_size` scans."""
        return self._run(batch, tf.constant(rate_factor, tf.float32))

    def evaluate(self, batch: Batch) -> Measures:
        return self._run(batch, None)

    def _distribute(self, batch: Batch, rate_factor: tf.Tensor | None) -> Measures:
        def share(replica: tf.distribute.experimental.ValueContext) -> Batch:
            count, at = replica.num_replicas_in_sync, replica.replica_id_in_sync_group
            return Batch(*(tf.split(tensor, count)[at] for tensor in batch))

        shares = self.strategy.experimental_distribute_values_from_function(share)
        if rate_factor is None:
            measures = self.strategy.run(self.measure, (shares, False))
        else:
            for part, optimiser in self._optimisers.items():
                optimiser.learning_rate.assign(rate_factor * self._rates[part])
            measures = self.strategy.run(self._update, (shares,))
        return {name: self.strategy.gather(values, axis=0) for name, values in measures.items()}

    def _update(self, batch: Batch) -> Measures:
        variables = [part.trainable_variables for part in self._optimisers]
        with tf.GradientTape() as tape:
            measures = self.measure(batch, training=True)
            # The optimisers add up the replicas' gradients, so each brings only its share.
            loss = tf.reduce_sum(measures["loss"]) / self.batch_size
            if self._weight_decay:
                # As a term of the loss: Adam's own `weight_decay` of 1e-5 is lost to rounding.
                kernels = [v for part in variables for v in part if v.name == "kernel"]
                penalty = self._weight_decay * tf.add_n([tf.nn.l2_loss(v) for v in kernels])
                loss += penalty / self.strategy.num_replicas_in_sync
        gradients = tape.gradient(loss, variables)
        for optimiser, *update in zip(self._optimisers.values(), gradients, variables, strict=True):
            optimiser.apply(*update)
        return measures


class PretrainingStage(Stage):
    """The compression part mimics the tensor factorisation: loss = MSE / 2 - SSIM."""

    def __init__(
        self, strategy: tf.distribute.Strategy, network: Network, settings: Pretraining
    ) -> None:
        super().__init__(strategy, settings, {network.compression: settings.learning_rate})
        self._compression = network.compression
        self._with_ssim = settings.loss == "mse_ssim"

    def measure(self, batch: Batch, training: bool) -> Measures:
        projection = self._compression(batch.inputs, training=training)
        mse = mean_squared_error(projection, batch.wanted)
        ssim = structural_similarity(projection, batch.wanted)
        return {"loss": mse / 2 - ssim if self._with_ssim else mse / 2, "mse": mse, "ssim": ssim}


class FinetuningStage(Stage):
    """Both parts, end to end, on cross-entropy.

    With ``keep_statistics``, the compression part's batch norm goes on using those of pretraining.
    """

    def __init__(
        self,
        strategy: tf.distribute.Strategy,
        network: Network,
        settings: Finetuning,
        keep_statistics: bool = False,
    ) -> None:
        rates = {
            network.compression: settings.compression_rate,
            network.classification: settings.classification_rate,
        }
        super().__init__(strategy, settings, rates, settings.weight_decay)
        self._network, self._keep_statistics = network, keep_statistics

    def measure(self, batch: Batch, training: bool) -> Measures:
        use_batch_statistics = training and not self._keep_statistics
        projection = self._network.compression(batch.inputs, training=use_batch_statistics)
        logits = self._network.classification(projection, training=training)
        entropy = tf.nn.sparse_softmax_cross_entropy_with_logits(batch.wanted, logits)
        right = tf.argmax(logits, axis=1, output_type=tf.int32) == batch.wanted
        return {
            "loss": batch.weights * entropy,
            "accuracy": tf.cast(right, tf.float32),
            "logits": logits,
        }
