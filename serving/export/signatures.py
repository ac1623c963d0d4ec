"""What an export computes: answers, their explanation and the model card.

Every output's first dimension is the batch, as TF Serving's batching demands.
"""

import hashlib

import keras
import tensorflow as tf

from serving.card import ModelCard
from serving.export.attribution import Forward, attribute
from serving.export.guards import admit, distances
from serving.export.reference import CohortReference

Outputs = dict[str, tf.Tensor]


def trace_signatures(
    network: keras.Model, card: ModelCard, reference: CohortReference
) -> dict[str, tf.types.experimental.ConcreteFunction]:
    forward = _with_constant_weights(network)
    card_json = card.model_dump_json().encode()

    def answer(volume: tf.Tensor) -> tuple[tf.Tensor, Outputs]:
        scaled, cells = admit(volume, card.preprocessing, reference)
        outputs = forward(scaled)
        probabilities = tf.nn.softmax(outputs["logits"])
        unlikeness = distances(cells, reference) / reference.limits
        return scaled, {
            "probabilities": probabilities,
            "projection": outputs["projection"],
            **_decide(probabilities, unlikeness, card),
            "card_sha256": tf.fill(tf.shape(scaled)[:1], hashlib.sha256(card_json).hexdigest()),
        }

    def serving_default(volume: tf.Tensor) -> Outputs:
        return answer(volume)[1]

    def explain(volume: tf.Tensor) -> Outputs:
        scaled, outputs = answer(volume)
        predicted = tf.argmax(outputs["probabilities"], axis=1)
        chosen = tf.one_hot(predicted, len(card.classes), True, False)
        return {**outputs, "attribution": attribute(forward, scaled, reference.mean, chosen)}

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


def _with_constant_weights(network: keras.Model) -> Forward:
    """An export without variables has none to lose, and kernels lay constant filters out once."""
    trainable = [tf.constant(variable.numpy()) for variable in network.trainable_variables]
    others = [tf.constant(variable.numpy()) for variable in network.non_trainable_variables]
    return lambda scaled: network.stateless_call(trainable, others, scaled, training=False)[0]


def _decide(probabilities: tf.Tensor, unlikeness: tf.Tensor, card: ModelCard) -> Outputs:
    """``unlikeness`` is ``[batch, (overall, worst region)]``, with 1 at the limit."""
    rate = f"an error rate of {100 * card.target_error:g}% among answered scans"
    # Each test is for the good case, so that a NaN fails it.
    tests = [
        (
            unlikeness[:, 0] <= 1,
            "The scan is unlike the training cohort overall. Check its alignment and orientation, "
            "and that it is the same kind of scan.",
        ),
        (
            unlikeness[:, 1] <= 1,
            "One region of the scan is unlike the training cohort. Look for a lesion, an artefact "
            "or a misalignment.",
        ),
        (
            tf.reduce_max(probabilities, axis=1) >= card.min_confidence,
            f"The top probability is below {card.min_confidence:.3f}, the threshold set for {rate}."
            if card.min_confidence < 1
            else f"This model answers no scan: in training, no confidence was enough for {rate}.",
        ),
    ]
    reason = tf.constant("")
    for passed, otherwise in reversed(tests):
        reason = tf.where(passed, reason, otherwise)
    return {
        "predicted": tf.gather(card.classes, tf.argmax(probabilities, axis=1)),
        "status": tf.where(reason == "", "ok", "indeterminate"),
        "reason": reason,
        "unlikeness": tf.reduce_max(unlikeness, axis=1),
    }
