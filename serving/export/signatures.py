"""What an export computes: answers, their explanation and the model card.

Every output's first dimension is the batch, as TF Serving's batching demands.
"""

import hashlib
from dataclasses import dataclass, replace

import keras
import numpy as np
import tensorflow as tf

from data_tools.scan.regions import regional_means
from data_tools.scan.space.template import brain_mask
from serving.card import ModelCard
from serving.export.attribution import Forward, attribute
from serving.export.decision import DecisionRule
from serving.export.gates.interface import Gate
from serving.export.guards import admit, require_brain
from serving.export.statistics import CohortStatistics
from serving.export.threshold import Threshold

Outputs = dict[str, tf.Tensor]


@dataclass(frozen=True)
class ModelParts:
    """All that an export is made of."""

    forward: Forward
    """From scaled volumes ``[batch, x, y, z]`` to calibrated ``logits`` and any ``projection``. It
    must be differentiable, and must not need XLA, which TF Serving has off."""
    card: ModelCard
    statistics: CohortStatistics
    gate: Gate
    correction: np.ndarray | None = None
    """``[x, y, z]``: in an adapted model, what the new hospital's scans are multiplied by."""

    @property
    def rule(self) -> DecisionRule:
        card, gate = self.card, self.gate
        if card.adaptation:
            limits = gate.limits * np.array(card.adaptation.limit_factors, np.float32)
            gate = replace(gate, limits=limits)
        threshold = Threshold(card.min_confidence, card.target_error, card.attainable_error)
        return DecisionRule(card.classes, gate, threshold)

    def admit(self, volume: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Check and scale volumes as they are sent; return them and their gate's features."""
        settings, weights = self.card.preprocessing, self.correction
        if settings.masks_brain and weights is None:
            weights = brain_mask(settings.grid).astype(np.float32)
        scaled = admit(volume, settings, weights, self.statistics.peak_range)
        features = self.gate.features(scaled, settings.grid)
        if settings.modality == "fdg":
            usual_uptake = regional_means(self.statistics.mean, settings.grid).mean()
            scaled = require_brain(scaled, features, float(usual_uptake))
        return scaled, features


def trace_signatures(parts: ModelParts) -> dict[str, tf.types.experimental.ConcreteFunction]:
    """Trace ``serving_default``, ``explain`` and ``model_card``."""
    card, forward = parts.card, parts.forward
    card_json = card.model_dump_json().encode()

    def answer(volume: tf.Tensor) -> tuple[tf.Tensor, Outputs]:
        scaled, features = parts.admit(volume)
        outputs = dict(forward(scaled))
        probabilities = tf.nn.softmax(outputs.pop("logits"))
        return scaled, {
            "probabilities": probabilities,
            **outputs,
            **parts.rule.decide(probabilities, features),
            "card_sha256": tf.fill(tf.shape(scaled)[:1], hashlib.sha256(card_json).hexdigest()),
        }

    def serving_default(volume: tf.Tensor) -> Outputs:
        return answer(volume)[1]

    def explain(volume: tf.Tensor) -> Outputs:
        scaled, outputs = answer(volume)
        predicted = tf.argmax(outputs["probabilities"], axis=1)
        chosen = tf.one_hot(predicted, len(card.classes), True, False)
        return {**outputs, "attribution": attribute(forward, scaled, parts.statistics.mean, chosen)}

    def model_card(ask: tf.Tensor) -> Outputs:
        return {"card": tf.fill([tf.size(ask)], card_json)}

    volumes = tf.TensorSpec([None, *card.preprocessing.grid.shape], tf.float32, "volume")
    specs = {
        serving_default: volumes,
        explain: volumes,
        model_card: tf.TensorSpec([None], tf.int32, "ask"),
    }
    return {
        function.__name__: tf.function(function, autograph=False).get_concrete_function(spec)
        for function, spec in specs.items()
    }


def with_constant_weights(network: keras.Model) -> Forward:
    """Turn a network's variables into constants, which TensorFlow can optimise as it loads."""
    trainable = [tf.constant(variable.numpy()) for variable in network.trainable_variables]
    others = [tf.constant(variable.numpy()) for variable in network.non_trainable_variables]
    return lambda scaled: network.stateless_call(trainable, others, scaled, training=False)[0]
