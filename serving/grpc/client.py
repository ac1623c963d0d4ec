"""A model behind TF Serving or ``dpnn serve``, through TF Serving's own stubs."""

import hashlib
import ssl
import time
from collections.abc import Mapping
from pathlib import Path

import grpc
import numpy as np
import tensorflow as tf
from tensorflow_serving.apis.predict_pb2 import PredictRequest, PredictResponse
from tensorflow_serving.apis.prediction_service_pb2_grpc import PredictionServiceStub

from data_tools.base.findings import RefusalError, refusal
from serving.backend import InvalidInputError, Tensors
from serving.card import ModelCard
from serving.connection import MAX_MESSAGE_BYTES, Address, ConnectionOptions
from serving.grpc.wire import read_tensor

RETRY_WAITS_S = (0.1, 0.2, 0.4, 0.8, 1.6)
_PASSING_FAULTS = (
    grpc.StatusCode.UNAVAILABLE,  # The server is starting, or its queue is full.
    grpc.StatusCode.RESOURCE_EXHAUSTED,  # All of TF Serving's threads are busy.
    grpc.StatusCode.FAILED_PRECONDITION,  # Another caller's wrong shape failed a shared batch.
)

_CHANNEL_OPTIONS = (
    ("grpc.max_send_message_length", MAX_MESSAGE_BYTES),
    ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
    # A channel fails at once while it waits to reconnect, so that wait must be shorter than ours.
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 400),
    # gRPC would send scans through $http_proxy, even those addressed to this machine.
    ("grpc.enable_http_proxy", 0),
)


class RemoteModel:
    """A served model. Every request goes to the version that gave the card."""

    def __init__(self, url: str, options: ConnectionOptions) -> None:
        self._url, self._options = url, options
        address = Address.parse(url)
        self._name, self.version = address.name, address.version
        self._stub = PredictionServiceStub(_open_channel(url, address, options))
        try:
            reply = self._predict("model_card", {"ask": np.zeros(1, np.int32)})
            (card_json,) = reply.outputs["card"].string_val
        except (InvalidInputError, ValueError) as error:
            raise self._not_ours() from error
        self.version = reply.model_spec.version.value
        self.card = ModelCard.parse(card_json, url)
        self._card_sha256 = hashlib.sha256(card_json).hexdigest().encode()

    def load(self) -> None:
        """Do nothing: the server has loaded the model."""

    def run(self, signature: str, inputs: Mapping[str, np.ndarray]) -> Tensors:
        """Compute all the outputs of a signature, or raise `InvalidInputError`."""
        reply = self._predict(signature, inputs)
        if set(reply.outputs["card_sha256"].string_val) != {self._card_sha256}:
            # Two runs both have a version 1, so a restarted server can keep the name and number.
            raise refusal(
                self._url,
                f"The server now has another model as version {self.version}.",
                "Connect again, to use that model for all the scans.",
            )
        return {name: read_tensor(tensor) for name, tensor in reply.outputs.items()}

    def _predict(self, signature: str, inputs: Mapping[str, np.ndarray]) -> PredictResponse:
        request = PredictRequest(model_spec={"name": self._name, "signature_name": signature})
        if self.version is not None:
            request.model_spec.version.value = self.version
        for name, array in inputs.items():
            request.inputs[name].CopyFrom(tf.make_tensor_proto(array))
        waits_s = list(RETRY_WAITS_S)
        while True:
            try:
                return self._stub.Predict(request, timeout=self._options.deadline_s)
            except grpc.RpcError as error:
                may_pass = error.code() in _PASSING_FAULTS and not _is_too_large(error)
                if not may_pass or not waits_s:
                    raise self._translate(error, signature) from error
            time.sleep(waits_s.pop(0))

    def _translate(self, error: grpc.RpcError, signature: str) -> Exception:
        """Return the exception that tells the user what a failed request means."""
        details = " ".join((error.details() or "").split())
        match error.code():
            case grpc.StatusCode.INVALID_ARGUMENT:
                return InvalidInputError(error.details() or "The server refused this input.")
            case grpc.StatusCode.UNIMPLEMENTED if signature == "model_card":
                return self._not_ours()
            case grpc.StatusCode.FAILED_PRECONDITION if signature == "model_card":
                return self._not_ours()
            case grpc.StatusCode.FAILED_PRECONDITION:
                problem = f"The server could not run the request ({details})."
                remedy = "If it batches requests, another caller may be sending a wrong shape."
            case grpc.StatusCode.RESOURCE_EXHAUSTED if _is_too_large(error):
                problem = f"A message is over a size limit ({details})."
                remedy = "Raise the limit of the server or its proxy, or predict from the folder."
            case grpc.StatusCode.RESOURCE_EXHAUSTED:
                problem = f"The server stayed too busy to answer ({details})."
                remedy = "Try again later, or give it more threads (--grpc_max_threads)."
            case grpc.StatusCode.UNAVAILABLE:
                problem = f"The server is down, busy or out of reach ({details})."
                remedy = "Check that it runs, its address, and whether it uses TLS (grpcs://)."
            case grpc.StatusCode.DEADLINE_EXCEEDED:
                problem = f"The server did not answer within {self._options.deadline_s:g} s."
                remedy = "Check its load, or allow a longer deadline."
            case grpc.StatusCode.NOT_FOUND if self.version is None:
                problem = f"The server has no model called {self._name}."
                remedy = "Check the name after the port."
            case grpc.StatusCode.NOT_FOUND:
                problem = f"The server does not have version {self.version} of {self._name}."
                remedy = "Connect again without a version, to use its newest."
            case code:
                problem = f"The server answered {code.name} ({details})."
                remedy = "See the server's log."
        return refusal(self._url, problem, remedy)

    def _not_ours(self) -> RefusalError:
        return refusal(
            self._url,
            "What is served here is not a dpnn-tf model.",
            "Check the address, and serve a folder that `dpnn export` wrote.",
        )


def _is_too_large(error: grpc.RpcError) -> bool:
    """Tell an oversized message from a busy server, which gRPC gives the same code."""
    return "larger than max" in (error.details() or "")


def _open_channel(url: str, address: Address, options: ConnectionOptions) -> grpc.Channel:
    ca, key, certificate = options.ca_file, options.key_file, options.certificate_file
    files = (ca, key, certificate)
    target = f"dns:///{address.target}"
    if not address.tls:
        if any(files):
            raise refusal(
                url, "Certificates were given, but grpc:// is not encrypted.", "Write grpcs://."
            )
        return grpc.insecure_channel(target, _CHANNEL_OPTIONS)
    if bool(key) != bool(certificate):
        raise refusal(url, "A client certificate and its key go together.", "Give both.")
    # gRPC would report an unusable file as a server that is down.
    checker = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        if ca:
            checker.load_verify_locations(ca)
        if certificate:
            checker.load_cert_chain(certificate, key, password="")
    except OSError as error:
        raise refusal(
            ", ".join(str(file) for file in files if file),
            f"This cannot be used for TLS ({error.strerror}).",
            "Give PEM files, and the certificate's own key without a password.",
        ) from error
    pems = [Path(file).read_bytes() if file else None for file in files]
    return grpc.secure_channel(target, grpc.ssl_channel_credentials(*pems), _CHANNEL_OPTIONS)
