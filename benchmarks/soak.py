"""5,000 full-size requests to `dpnn serve` from 8 clients on loopback.

Every tenth is malformed, and a new version is published halfway. It fails unless every valid
request gets its version's answer, every malformed one its status code, and memory stays flat.
"""

import os
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import numpy as np
from grpc import StatusCode

from benchmarks.ensembles import export_ensemble, simulated_volumes
from benchmarks.processes import DPNN, memory_mb, running
from serving.export.publish import publish
from serving.local import LocalModel
from serving.runtime import load_tensorflow

REQUESTS = 5000
CLIENTS = 8
MOST_GROWTH = 0.05
"""Of resident memory, within each half: the second holds one more version than the first."""


def request_for(volumes: np.ndarray, name: str = "dpnn", signature: str = "") -> bytes:
    import tensorflow as tf
    from tensorflow_serving.apis.predict_pb2 import PredictRequest

    return PredictRequest(
        model_spec={"name": name, "signature_name": signature},
        inputs={"volume": tf.make_tensor_proto(volumes)},
    ).SerializeToString()


def malformed_requests(one: np.ndarray) -> list[tuple[bytes, StatusCode]]:
    bad_volumes = (one * np.nan, one * 0, one[:, 1:], one[0], one.astype(np.int32))
    return [
        *((request_for(volume), StatusCode.INVALID_ARGUMENT) for volume in bad_volumes),
        (request_for(one, name="other"), StatusCode.NOT_FOUND),
        (request_for(one, signature="other"), StatusCode.FAILED_PRECONDITION),
        (request_for(one)[:100_000], StatusCode.INTERNAL),  # gRPC's code for an unreadable message
    ]


def soak(target: str, pid: int, models: dict[int, Path], volumes: np.ndarray) -> bool:
    from tensorflow_serving.apis.predict_pb2 import PredictResponse

    valid = [request_for(volume[None]) for volume in volumes]
    malformed = malformed_requests(volumes[:1])
    expected = {
        number: LocalModel(version).run("serving_default", {"volume": volumes})["probabilities"]
        for number, version in models.items()
    }
    resident_mb = np.zeros(REQUESTS)

    def send(predict: grpc.UnaryUnaryMultiCallable, number: int) -> str:
        if number == REQUESTS // 2:
            publish(models[2], models[1].parent)
        resident_mb[number] = memory_mb(pid, "VmRSS")
        scan = number % len(valid)
        request, code = valid[scan], StatusCode.OK
        if number % 10 == 9:
            request, code = malformed[number // 10 % len(malformed)]
        try:
            reply = PredictResponse.FromString(predict(request, timeout=30))
        except grpc.RpcError as error:
            return "turned down" if error.code() == code else f"WRONG: {error.code().name}"
        version, answer = reply.model_spec.version.value, reply.outputs["probabilities"].float_val
        right = code == StatusCode.OK and np.abs(expected[version][scan] - answer).max() < 1e-5
        return f"answered by version {version}" if right else "WRONG: answer"

    def client(first: int) -> Counter:
        options = [("grpc.use_local_subchannel_pool", 1), ("grpc.enable_http_proxy", 0)]
        with grpc.insecure_channel(target, options) as channel:
            predict = channel.unary_unary("/tensorflow.serving.PredictionService/Predict")
            return Counter(send(predict, number) for number in range(first, REQUESTS, CLIENTS))

    start = time.perf_counter()
    with ThreadPoolExecutor(CLIENTS) as pool:
        outcomes = sum(pool.map(client, range(CLIENTS)), Counter())
    print(f"{REQUESTS} requests in {time.perf_counter() - start:.0f} s: {dict(outcomes)}")
    tenths = np.median(resident_mb.reshape(10, -1), axis=1)
    growth = max(tenths[4] / tenths[2], tenths[9] / tenths[7]) - 1
    print(f"server memory by tenth, MB: {tenths.round().astype(int).tolist()}")
    print(f"growth once settled: {growth:+.1%}; peak {memory_mb(pid, 'VmHWM'):.0f} MB")
    wanted = {"turned down", "answered by version 1", "answered by version 2"}
    return set(outcomes) == wanted and growth < MOST_GROWTH


def main() -> None:
    untouched = dict(os.environ)
    load_tensorflow()
    volumes = simulated_volumes()
    with tempfile.TemporaryDirectory() as folder:
        served, waiting = Path(folder, "served"), Path(folder, "waiting")
        export_ensemble("paper", volumes, served)
        export_ensemble("default", volumes, waiting)
        with running([DPNN, "serve", served, "--port=0"], untouched) as (target, pid):
            passed = soak(target, pid, {1: served / "1", 2: waiting / "1"}, volumes)
    sys.exit(0 if passed else "The soak test failed.")


if __name__ == "__main__":
    main()
