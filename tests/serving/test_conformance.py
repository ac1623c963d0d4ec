"""What any server of an export must do, asked through the official stubs alone.

It runs against `dpnn serve`, against `tensorflow_model_server` if that is on PATH, and against
DPNN_SERVING_ADDRESS=HOST:PORT if that is set and serves an FDG export under the name `dpnn`.
"""

import hashlib
import json
import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import grpc
import numpy as np
import pytest
import tensorflow as tf
from grpc import StatusCode
from tensorflow_serving.apis import get_model_metadata_pb2 as metadata_pb2
from tensorflow_serving.apis import get_model_status_pb2 as status_pb2
from tensorflow_serving.apis.model_service_pb2_grpc import ModelServiceStub
from tensorflow_serving.apis.predict_pb2 import PredictRequest
from tensorflow_serving.apis.prediction_service_pb2_grpc import PredictionServiceStub

AVAILABLE = status_pb2.ModelVersionStatus.AVAILABLE
SERVERS = {
    "dpnn serve": True,
    "tensorflow_model_server": shutil.which("tensorflow_model_server"),
    "address": os.environ.get("DPNN_SERVING_ADDRESS"),
}


class Endpoint:
    def __init__(self, target):
        options = [("grpc.max_receive_message_length", -1), ("grpc.enable_http_proxy", 0)]
        channel = grpc.insecure_channel(target, [*options, ("grpc.max_reconnect_backoff_ms", 200)])
        self.predictions, self.models = PredictionServiceStub(channel), ModelServiceStub(channel)
        give_up = time.monotonic() + 120
        while not self.is_available():
            assert time.monotonic() < give_up, f"no model became available at {target}"
            time.sleep(0.1)
        dimensions = self.signatures()["serving_default"].inputs["volume"].tensor_shape.dim
        shape = [3, *(dimension.size for dimension in dimensions[1:])]
        self.volumes = np.random.default_rng(0).uniform(0.5, 1.5, shape).astype(np.float32)

    def is_available(self):
        try:
            return any(version.state == AVAILABLE for version in self.status())
        except grpc.RpcError:
            return False

    def status(self, **spec):
        request = status_pb2.GetModelStatusRequest(model_spec={"name": "dpnn", **spec})
        return self.models.GetModelStatus(request, timeout=10).model_version_status

    def signatures(self, fields=("signature_def",), **spec):
        request = metadata_pb2.GetModelMetadataRequest(
            model_spec={"name": "dpnn", **spec}, metadata_field=fields
        )
        signatures = metadata_pb2.SignatureDefMap()
        reply = self.predictions.GetModelMetadata(request, timeout=10)
        assert reply.metadata["signature_def"].Unpack(signatures)
        return signatures.signature_def

    def predict(self, inputs=None, output_filter=(), **spec):
        inputs = {"volume": self.volumes} if inputs is None else inputs
        request = PredictRequest(
            model_spec={"name": "dpnn", **spec},
            inputs={name: tf.make_tensor_proto(value) for name, value in inputs.items()},
            output_filter=output_filter,
        )
        return self.predictions.Predict(request, timeout=60)

    def probabilities(self, volumes):
        return tf.make_ndarray(self.predict({"volume": volumes}).outputs["probabilities"])


@pytest.fixture(scope="module", params=[name for name, is_there in SERVERS.items() if is_there])
def server(request, model):
    if request.param == "address":
        yield Endpoint(SERVERS["address"])
        return
    base = model.version.parent
    if request.param == "dpnn serve":
        command = [Path(sys.executable).with_name("dpnn"), "serve", base]
    else:
        command = [request.param, "--model_name=dpnn", f"--model_base_path={base}"]
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with subprocess.Popen([*command, f"--port={port}"]) as process:
        try:
            yield Endpoint(f"127.0.0.1:{port}")
        finally:
            process.terminate()


def code_of(call, *arguments, **keywords):
    with pytest.raises(grpc.RpcError) as caught:
        call(*arguments, **keywords)
    return caught.value.code()


def test_replies_name_the_newest_version_which_can_be_asked_for(server):
    newest = max(version.version for version in server.status() if version.state == AVAILABLE)
    for spec in ({}, {"version": {"value": newest}}):
        named = server.predict(**spec).model_spec
        assert (named.name, named.version.value) == ("dpnn", newest)
        assert named.signature_name == "serving_default"
    (only,) = server.status(version={"value": newest})
    assert (only.version, only.state, only.status.error_code) == (newest, AVAILABLE, 0)


@pytest.mark.parametrize("signature", ["serving_default", "explain"])
def test_outputs_are_as_the_metadata_says_with_the_batch_first(server, signature):
    promised = server.signatures()[signature].outputs
    outputs = server.predict(signature_name=signature).outputs
    assert set(outputs) == set(promised) >= {"probabilities", "projection", "status", "reason"}
    for name, tensor in outputs.items():
        expected = [3, *(dimension.size for dimension in promised[name].tensor_shape.dim[1:])]
        assert list(tf.make_ndarray(tensor).shape) == expected
        assert tensor.dtype == promised[name].dtype


def test_replies_use_typed_fields(server):
    tensor = server.predict().outputs["probabilities"]
    assert not tensor.tensor_content
    assert sum(tensor.float_val) == pytest.approx(3, abs=1e-5)


def test_the_card_is_served_and_matches_the_answers(server):
    reply = server.predict({"ask": np.zeros(2, np.int32)}, signature_name="model_card")
    first, second = reply.outputs["card"].string_val
    card, answers = json.loads(first), server.predict().outputs
    assert first == second
    assert card["preprocessing"]["grid"]["shape"] == list(server.volumes.shape[1:])
    likeliest = tf.make_ndarray(answers["probabilities"]).argmax(axis=1)
    predicted = [name.decode() for name in answers["predicted"].string_val]
    assert predicted == [card["classes"][index] for index in likeliest]
    assert answers["card_sha256"].string_val[0].decode() == hashlib.sha256(first).hexdigest()


def test_noise_is_indeterminate_with_a_reason(server):
    outputs = server.predict().outputs
    assert set(outputs["status"].string_val) == {b"indeterminate"}
    assert b"unlike the training cohort" in outputs["reason"].string_val[0]


def test_answers_do_not_depend_on_batch_units_or_encoding(server):
    expected = server.probabilities(server.volumes)[1:2]
    one = server.volumes[1:2]
    typed = tf.make_tensor_proto(one)
    typed.ClearField("tensor_content")
    typed.float_val.extend(one.ravel().tolist())
    for same in (one, one * 3000, typed):
        np.testing.assert_allclose(server.probabilities(same), expected, atol=1e-5)


def test_output_filter(server):
    assert set(server.predict(output_filter=["status"]).outputs) == {"status"}


def test_what_does_not_exist_is_not_found(server):
    for call in (server.predict, server.signatures, server.status):
        assert code_of(call, name="other") == StatusCode.NOT_FOUND
        assert code_of(call, version={"value": 987654}) == StatusCode.NOT_FOUND


def test_unknown_signature(server):
    assert code_of(server.predict, signature_name="other") == StatusCode.FAILED_PRECONDITION


def with_one_voxel(volumes, value):
    volumes = volumes.copy()
    volumes[-1, -1, -1, -1] = value
    return volumes


BAD_INPUTS = {
    "none": lambda v: {},
    "wrong name": lambda v: {"scan": v},
    "one too many": lambda v: {"volume": v, "scan": v},
    "float64": lambda v: {"volume": v.astype(np.float64)},
    "int32": lambda v: {"volume": v.astype(np.int32)},
    "text": lambda v: {"volume": ["scan.nii"]},
    "scalar": lambda v: {"volume": 1.0},
    "no batch axis": lambda v: {"volume": v[0]},
    "empty batch": lambda v: {"volume": v[:0]},
    "swapped axes": lambda v: {"volume": v.swapaxes(1, 3)},
    "NaN": lambda v: {"volume": with_one_voxel(v, np.nan)},
    "infinity": lambda v: {"volume": with_one_voxel(v, -np.inf)},
    "zeros": lambda v: {"volume": v * 0},
}


@pytest.mark.parametrize("fault", BAD_INPUTS)
def test_bad_input_is_an_invalid_argument(server, fault):
    inputs = BAD_INPUTS[fault](server.volumes)
    assert code_of(server.predict, inputs) == StatusCode.INVALID_ARGUMENT


def test_bad_requests_are_invalid_arguments(server):
    cut = tf.make_tensor_proto(server.volumes)
    cut.tensor_content = cut.tensor_content[:-4]
    codes = [
        code_of(server.predict, {"volume": cut}),
        code_of(server.predict, output_filter=["other"]),
        code_of(server.predict, output_filter=["status", "status"]),
        code_of(server.predict, version_label="other"),
        code_of(server.signatures, fields=["other"]),
        code_of(server.signatures, fields=[]),
    ]
    assert set(codes) == {StatusCode.INVALID_ARGUMENT}
