"""Writing a trained ensemble as a SavedModel that TF Serving runs."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import tensorflow as tf
from scipy.special import log_softmax
from tensorflow.core.protobuf import saved_model_pb2
from tensorflow_serving.apis import prediction_log_pb2

from data_tools.base.findings import refusal
from data_tools.base.ledger import file_sha256
from data_tools.records.framing import frame
from serving.card import ModelCard
from serving.export.graph import Graph
from serving.export.signatures import ModelParts, trace_signatures
from serving.export.statistics import CohortStatistics, load_statistics, save_statistics
from serving.export.versions import (
    CARD_FILE,
    GRAPH_FILE,
    MANIFEST_FILE,
    STATISTICS_FILE,
    WARMUP_FILE,
    Manifest,
    Signature,
    next_version,
    verify,
)

_LEAST_LOG_PROBABILITY = -60.0


@dataclass(frozen=True)
class Expectation:
    """Answers that an export must reproduce before it is published."""

    volumes: np.ndarray
    """``[batch, x, y, z]``, as they would be sent."""
    logits: np.ndarray
    """``[batch, classes]``, computed another way."""


def export_model(parts: ModelParts, expectation: Expectation, base: Path) -> Path:
    """Write ``base/<next version>``, if it answers as expected, and return it."""
    card = parts.card
    volumes = tf.TensorSpec([None, *card.preprocessing.grid.shape], tf.float32)
    # The signatures call the network as a function of its own, which `load_parts` takes out again.
    module = tf.Module()
    module.network = tf.function(lambda scaled: parts.forward(scaled), [volumes], autograph=False)
    signatures = trace_signatures(replace(parts, forward=module.network))
    functions = signatures["serving_default"].graph.as_graph_def().library.function
    if any(f.attr["_XlaMustCompile"].b for f in functions):
        raise ValueError("The network has a layer that needs XLA, which TF Serving has off.")
    with next_version(base) as draft:
        folder = draft.folder
        try:
            tf.saved_model.save(module, str(folder), signatures)
        except tf.errors.OpError as error:
            raise OSError(error.message.partition("\n")[0]) from error
        (folder / CARD_FILE).parent.mkdir()
        card.write(folder / CARD_FILE)
        save_statistics(folder / STATISTICS_FILE, parts.statistics, parts.gate)
        (folder / WARMUP_FILE).write_bytes(_warmup_records(card, parts.statistics))
        _manifest(folder).write(folder / MANIFEST_FILE)
        _check_answers(folder, expectation)
    return draft.folder


def load_parts(version: Path) -> ModelParts:
    """Take an export apart again, without any correction for another hospital."""
    card, manifest = verify(version)
    if STATISTICS_FILE not in manifest.sha256:
        raise refusal(
            version,
            "This model is of format 1, which does not say what its cohort looked like.",
            "In its run folder, delete model/ and run the same `dpnn train`. That exports it again "
            "without training.",
        )
    statistics, gate = load_statistics(version / STATISTICS_FILE, card.preprocessing.modality)
    network = Graph(version).network
    return ModelParts(network, card.model_copy(update={"adaptation": None}), statistics, gate)


def _check_answers(version: Path, expectation: Expectation) -> None:
    """Compare log-probabilities, in which a confident answer cannot hide a fault."""
    outputs = Graph(version).run("serving_default", {"volume": expectation.volumes})
    exported = np.log(np.maximum(outputs["probabilities"], np.exp(_LEAST_LOG_PROBABILITY)))
    expected = np.maximum(log_softmax(expectation.logits, axis=1), _LEAST_LOG_PROBABILITY)
    if not np.allclose(exported, expected, rtol=2e-3, atol=5e-3):
        raise refusal(
            version.parent,
            "The exported model does not answer as the trained networks do, so it was not "
            f"published: a log-probability is off by {np.abs(exported - expected).max():.2g}.",
            "Check that each layer's get_config and weights describe all that it does.",
        )


def _warmup_records(card: ModelCard, statistics: CohortStatistics) -> bytes:
    """Make a request for each signature. The volume is one value throughout, and no patient's."""
    shape = [1, *card.preprocessing.grid.shape]
    level = float(f"{statistics.peak_range[1]:.1g}")
    # A tensor with fewer values than its shape repeats the last one.
    volume = {"volume": tf.make_tensor_proto(level, tf.float32, shape)}
    ask = {"ask": tf.make_tensor_proto(np.zeros(1, np.int32))}
    records = []
    for signature, inputs in {
        "serving_default": volume,
        "explain": volume,
        "model_card": ask,
    }.items():
        request = {"model_spec": {"signature_name": signature}, "inputs": inputs}
        log = prediction_log_pb2.PredictionLog(predict_log={"request": request})
        records.append(frame(log.SerializeToString()))
    return b"".join(records)


def _manifest(folder: Path) -> Manifest:
    graph = saved_model_pb2.SavedModel.FromString((folder / GRAPH_FILE).read_bytes())
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    return Manifest(
        sha256={path.relative_to(folder).as_posix(): file_sha256(path) for path in files},
        signatures={
            name: Signature(
                inputs={key: tensor.name for key, tensor in signature.inputs.items()},
                outputs={key: tensor.name for key, tensor in signature.outputs.items()},
            )
            for name, signature in graph.meta_graphs[0].signature_def.items()
            if signature.method_name
        },
    )
