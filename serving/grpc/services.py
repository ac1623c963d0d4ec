"""TF Serving's Predict, GetModelMetadata and GetModelStatus, with its status codes."""

import threading

from grpc import ServicerContext, StatusCode
from tensorflow_serving.apis import get_model_metadata_pb2 as metadata_pb2
from tensorflow_serving.apis import get_model_status_pb2 as status_pb2
from tensorflow_serving.apis.model_pb2 import ModelSpec
from tensorflow_serving.apis.model_service_pb2_grpc import ModelServiceServicer
from tensorflow_serving.apis.predict_pb2 import PredictRequest, PredictResponse
from tensorflow_serving.apis.prediction_service_pb2_grpc import PredictionServiceServicer

from data_tools.base.findings import RefusalError
from serving.backend import InvalidInputError, Tensors
from serving.grpc.watcher import Servable, VersionWatcher
from serving.grpc.wire import read_tensor, reply_tensor

MAX_RUNNING = 4
MAX_ADMITTED = 32
"""Predictions running or waiting; one more is UNAVAILABLE."""
MAX_BATCH = 64


class Services(PredictionServiceServicer, ModelServiceServicer):
    """Answers requests for one model. The services' other methods answer UNIMPLEMENTED."""

    def __init__(self, name: str, versions: VersionWatcher) -> None:
        self._name, self._versions = name, versions
        self._admitted = threading.Semaphore(MAX_ADMITTED)
        self._running = threading.Semaphore(MAX_RUNNING)

    def Predict(self, request: PredictRequest, context: ServicerContext) -> PredictResponse:
        number, servable = self._find(request.model_spec, context)
        signature = request.model_spec.signature_name or "serving_default"
        if signature not in servable.signatures:
            context.abort(
                StatusCode.FAILED_PRECONDITION,
                f"The signatures are {', '.join(servable.signatures)}.",
            )
        if not self._admitted.acquire(blocking=False):
            context.abort(StatusCode.UNAVAILABLE, "The queue is full; try again.")
        try:
            with self._running:
                if not context.is_active():
                    context.abort(StatusCode.CANCELLED, "The caller stopped waiting.")
                outputs = _run(servable, signature, request)
        except InvalidInputError as error:
            context.abort(StatusCode.INVALID_ARGUMENT, str(error))
        except RefusalError as error:
            # The finding's place is a folder on this machine, which is not for callers.
            context.abort(StatusCode.INTERNAL, error.findings[0].problem)
        finally:
            self._admitted.release()
        reply = PredictResponse(model_spec=self._spec(number))
        reply.model_spec.signature_name = signature
        for name, array in outputs.items():
            reply.outputs[name].CopyFrom(reply_tensor(array))
        return reply

    def GetModelMetadata(
        self, request: metadata_pb2.GetModelMetadataRequest, context: ServicerContext
    ) -> metadata_pb2.GetModelMetadataResponse:
        if set(request.metadata_field) != {"signature_def"}:
            context.abort(StatusCode.INVALID_ARGUMENT, "metadata_field must be signature_def.")
        number, servable = self._find(request.model_spec, context)
        reply = metadata_pb2.GetModelMetadataResponse(model_spec=self._spec(number))
        reply.metadata["signature_def"].Pack(servable.signature_defs)
        return reply

    def GetModelStatus(
        self, request: status_pb2.GetModelStatusRequest, context: ServicerContext
    ) -> status_pb2.GetModelStatusResponse:
        spec = request.model_spec
        self._check_name(spec, context)
        # The cause names folders on this machine, so it goes to the log and not to callers.
        broken = {"error_code": "DATA_LOSS", "error_message": "It failed to load; see the log."}
        states = {number: {"state": "END", "status": broken} for number in self._versions.failed}
        for number in self._versions.loaded:
            states[number] = {"state": "AVAILABLE", "status": {}}
        numbers = [spec.version.value] if spec.HasField("version") else sorted(states, reverse=True)
        if numbers[0] not in states:
            context.abort(StatusCode.NOT_FOUND, f"There is no version {numbers[0]}.")
        return status_pb2.GetModelStatusResponse(
            model_version_status=[{"version": number, **states[number]} for number in numbers]
        )

    def _check_name(self, spec: ModelSpec, context: ServicerContext) -> None:
        if not spec.name:
            context.abort(StatusCode.INVALID_ARGUMENT, "model_spec.name is missing.")
        if spec.name != self._name:
            context.abort(StatusCode.NOT_FOUND, f"The only model here is {self._name}.")

    def _find(self, spec: ModelSpec, context: ServicerContext) -> tuple[int, Servable]:
        self._check_name(spec, context)
        if spec.HasField("version_label"):
            context.abort(StatusCode.INVALID_ARGUMENT, "This server has no version labels.")
        loaded = self._versions.loaded
        number = spec.version.value if spec.HasField("version") else max(loaded)
        if number not in loaded:
            context.abort(StatusCode.NOT_FOUND, f"Version {number} is not loaded.")
        return number, loaded[number]

    def _spec(self, number: int) -> ModelSpec:
        return ModelSpec(name=self._name, version={"value": number})


def _run(servable: Servable, signature: str, request: PredictRequest) -> Tensors:
    """Check a request's names and sizes, before any tensor is unpacked or run, and answer it."""
    names = servable.signatures[signature]
    wanted = list(request.output_filter)
    if set(request.inputs) != set(names.inputs):
        raise InvalidInputError(f"The inputs of {signature} are: {', '.join(names.inputs)}.")
    if len(set(wanted) & set(names.outputs)) < len(wanted):
        raise InvalidInputError(
            f"output_filter may name each of these once: {', '.join(sorted(names.outputs))}."
        )
    inputs = {name: read_tensor(tensor) for name, tensor in request.inputs.items()}
    if any(array.shape[:1] > (MAX_BATCH,) for array in inputs.values()):
        raise InvalidInputError(
            f"An input's first axis is the batch, which may hold at most {MAX_BATCH}."
        )
    return servable.model.run(signature, inputs, wanted)
