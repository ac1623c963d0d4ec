"""`dpnn serve` against the same ensemble from ``model.export()`` behind a bare gRPC servicer.

Both get the same requests from the same client, on the official stubs, in alternating rounds.
The client shares the machine with the servers. Ours also checks, scales and judges each scan.
"""

import os
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import numpy as np

from benchmarks.ensembles import RECIPES, export_ensemble, simulated_volumes
from benchmarks.processes import DPNN, memory_mb, running
from serving.runtime import load_tensorflow

ROUNDS = 4
REQUESTS_PER_ROUND = 80

PLAIN_SERVER = """
import sys
from concurrent.futures import ThreadPoolExecutor
import grpc
import tensorflow as tf
from tensorflow_serving.apis import predict_pb2, prediction_service_pb2_grpc as service

model = tf.saved_model.load(sys.argv[1])

class Servicer(service.PredictionServiceServicer):
    def Predict(self, request, context):
        outputs = model.serve(tf.make_ndarray(request.inputs["volume"]))
        reply = predict_pb2.PredictResponse()
        for name, value in outputs.items():
            reply.outputs[name].CopyFrom(tf.make_tensor_proto(value.numpy()))
        return reply

server = grpc.server(ThreadPoolExecutor(8))
service.add_PredictionServiceServicer_to_server(Servicer(), server)
port = server.add_insecure_port("127.0.0.1:0")
server.start()
print(f"grpc://127.0.0.1:{port}/dpnn", flush=True)
server.wait_for_termination()
"""


class Clients:
    """Each has its own connection, and sends its next scan when the last is answered."""

    def __init__(self, target: str, count: int, volumes: np.ndarray) -> None:
        import tensorflow as tf
        from tensorflow_serving.apis.predict_pb2 import PredictRequest
        from tensorflow_serving.apis.prediction_service_pb2_grpc import PredictionServiceStub

        options = [("grpc.use_local_subchannel_pool", 1), ("grpc.enable_http_proxy", 0)]
        channels = [grpc.insecure_channel(target, options) for _ in range(count)]
        self.stubs = [PredictionServiceStub(channel) for channel in channels]
        self.requests = [
            PredictRequest(
                model_spec={"name": "dpnn"}, inputs={"volume": tf.make_tensor_proto(volume[None])}
            )
            for volume in volumes
        ]
        reply = self.stubs[0].Predict(self.requests[0], timeout=60)
        self.first_answer = tf.make_ndarray(reply.outputs["probabilities"])

    def round(self) -> tuple[list[float], float]:
        """Each request's milliseconds, and the round's seconds."""

        def send(stub: object) -> list[float]:
            latencies_ms = []
            for number in range(REQUESTS_PER_ROUND // len(self.stubs)):
                start = time.perf_counter()
                stub.Predict(self.requests[number % len(self.requests)], timeout=60)
                latencies_ms.append(1000 * (time.perf_counter() - start))
            return latencies_ms

        start = time.perf_counter()
        with ThreadPoolExecutor(len(self.stubs)) as pool:
            latencies_ms = [ms for sent in pool.map(send, self.stubs) for ms in sent]
        return latencies_ms, time.perf_counter() - start


def compare(targets: dict[str, str], count: int, volumes: np.ndarray) -> None:
    clients = {name: Clients(target, count, volumes) for name, target in targets.items()}
    np.testing.assert_allclose(*(each.first_answer for each in clients.values()), atol=1e-5)
    rounds: dict[str, list] = {name: [] for name in clients}
    for _ in range(1 + ROUNDS):
        for name, each in clients.items():
            rounds[name].append(each.round())
    p50, rate = {}, {}
    for name, (_warm_up, *timed) in rounds.items():
        latencies_ms, seconds = zip(*timed, strict=True)
        p50[name], p99 = np.percentile(latencies_ms, [50, 99])
        rate[name] = np.size(latencies_ms) / sum(seconds)
        print(
            f"  {count} client(s), {name:5}: p50 {p50[name]:5.1f} ms, p99 {p99:5.1f} ms, "
            f"{rate[name]:4.0f} scans/s"
        )
    print(
        f"  {count} client(s), ratio: {p50['plain'] / p50['ours']:.2f}x on p50, "
        f"{rate['ours'] / rate['plain']:.2f}x on scans/s"
    )


def main() -> None:
    untouched = dict(os.environ)
    load_tensorflow()
    volumes = simulated_volumes()
    for recipe in sys.argv[1:] or RECIPES:
        with tempfile.TemporaryDirectory() as folder:
            ours, plain = Path(folder, "ours"), Path(folder, "plain")
            export_ensemble(recipe, volumes, ours).export(plain, verbose=False)
            with (
                running([DPNN, "serve", ours, "--port=0"], untouched) as our_server,
                running([sys.executable, "-c", PLAIN_SERVER, plain], untouched) as plain_server,
            ):
                servers = {"ours": our_server, "plain": plain_server}
                print(f"{recipe} ensemble")
                for count in (1, 8):
                    compare({name: at for name, (at, _) in servers.items()}, count, volumes)
                for name, (_, pid) in servers.items():
                    print(f"  peak memory, {name}: {memory_mb(pid, 'VmHWM'):.0f} MB")


if __name__ == "__main__":
    main()
