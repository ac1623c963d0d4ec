"""Writing a trained ensemble as a SavedModel that TF Serving runs."""

from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from tensorflow.core.protobuf import saved_model_pb2
from tensorflow_serving.apis import prediction_log_pb2

from data_tools.records.framing import frame
from data_tools.scan.reading.files import file_sha256
from serving.card import ModelCard
from serving.export.reference import CohortReference
from serving.export.signatures import trace_signatures
from serving.export.versions import (
    CARD_FILE,
    GRAPH_FILE,
    MANIFEST_FILE,
    WARMUP_FILE,
    Manifest,
    Signature,
    next_version,
)


def export_model(
    network: keras.Model, card: ModelCard, reference: CohortReference, base: Path
) -> Path:
    """Write ``base/<next version>`` and return it.

    ``network`` maps scaled volumes ``[batch, x, y, z]`` to calibrated ``logits`` and a
    ``projection``. It must be differentiable and must not need XLA, which TF Serving has off.
    """
    signatures = trace_signatures(network, card, reference)
    functions = signatures["serving_default"].graph.as_graph_def().library.function
    if any(f.attr["_XlaMustCompile"].b for f in functions):
        raise ValueError("The network has a layer that needs XLA, which TF Serving has off.")
    with next_version(base) as draft:
        folder = draft.folder
        try:
            tf.saved_model.save(tf.Module(), str(folder), signatures)
        except tf.errors.OpError as error:
            raise OSError(error.message.partition("\n")[0]) from error
        (folder / CARD_FILE).parent.mkdir()
        card.write(folder / CARD_FILE)
        (folder / WARMUP_FILE).write_bytes(_warmup_records(card, reference))
        _manifest(folder).write(folder / MANIFEST_FILE)
    return draft.folder


def _warmup_records(card: ModelCard, reference: CohortReference) -> bytes:
    """A request per signature. The volume is one value throughout, and no patient's."""
    shape = [1, *card.preprocessing.grid.shape]
    level = float(f"{reference.peak_range[1]:.1g}")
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
