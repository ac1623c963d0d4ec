"""The embedded server: TF Serving's gRPC endpoint for one model, with nothing to install."""

import ipaddress
import re
import signal
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Self

import grpc
from tensorflow_serving.apis import model_service_pb2_grpc, prediction_service_pb2_grpc

from data_tools.base.findings import refusal
from data_tools.base.progress import SILENT, Progress
from serving.connection import MAX_MESSAGE_BYTES
from serving.grpc.services import MAX_ADMITTED, Services
from serving.grpc.watcher import VersionWatcher

POLL_S = 1.0
DRAIN_S = 30.0
_SPARE_THREADS = 4
"""They turn callers away and answer status requests while the queue is full."""
_MAX_OPEN_CALLS = 1024


class EmbeddedServer:
    """Serves inside a ``with`` block, and on leaving it finishes the requests under way."""

    def __init__(
        self,
        model: Path,
        host: str = "127.0.0.1",
        port: int = 8500,
        name: str = "dpnn",
        progress: Progress = SILENT,
    ) -> None:
        """Load the model and bind the port. Port 0 takes any free one; `url` says which."""
        if not re.fullmatch(r"[\w.-]+", name):
            raise refusal(
                repr(name),
                "This cannot be the model's name in an address.",
                "Use letters, digits, dots, dashes and underscores.",
            )
        address = _free_address(host, port)
        self._progress = progress
        self.versions = VersionWatcher(model, progress)
        self._stopping = threading.Event()
        self._poller = threading.Thread(target=self._poll, daemon=True)
        self._server = grpc.server(
            ThreadPoolExecutor(MAX_ADMITTED + _SPARE_THREADS),
            maximum_concurrent_rpcs=_MAX_OPEN_CALLS,
            options=[
                ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
                # Otherwise two servers share a port, and each gets some of the callers.
                ("grpc.so_reuseport", 0),
            ],
        )
        services = Services(name, self.versions)
        prediction_service_pb2_grpc.add_PredictionServiceServicer_to_server(services, self._server)
        model_service_pb2_grpc.add_ModelServiceServicer_to_server(services, self._server)
        literal = f"[{address}]" if ":" in address else address
        try:
            self.target = f"{literal}:{self._server.add_insecure_port(f'{literal}:{port}')}"
        except RuntimeError as error:
            raise refusal(
                f"{host}:{port}",
                "The port was taken while the model loaded.",
                "Try another --port.",
            ) from error
        self.url = f"grpc://{self.target}/{name}"
        if not ipaddress.ip_address(address).is_loopback:
            progress.say(
                f"Anyone who can reach {self.target} can use the model, and scans travel "
                "unencrypted. For a network, use TF Serving with TLS."
            )

    def __enter__(self) -> Self:
        self._server.start()
        self._poller.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        self._server.stop(DRAIN_S).wait()
        self._poller.join()

    def serve_until_signalled(self) -> None:
        """Serve until SIGTERM or SIGINT, then drain. This takes over the process's signals."""
        received: list[int] = []
        earlier = {
            kind: signal.signal(kind, lambda number, _: received.append(number))
            for kind in (signal.SIGTERM, signal.SIGINT)
        }
        try:
            with self:
                self._progress.say(f"Serving at {self.url}")
                # Any thread may catch the signal, so this one has to wake up to see it.
                while not received:
                    time.sleep(0.1)
                self._progress.say("Stopping once the requests under way are answered.")
        finally:
            for kind, handler in earlier.items():
                signal.signal(kind, handler)

    def _poll(self) -> None:
        while not self._stopping.wait(POLL_S):
            self.versions.refresh()


def _free_address(host: str, port: int) -> str:
    """Return the IP address to listen on, after a trial: gRPC does not say why it cannot bind."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        with socket.create_server((host or "127.0.0.1", port), family=family) as probe:
            return probe.getsockname()[0]
    except (OSError, OverflowError) as error:
        reason = getattr(error, "strerror", None) or str(error)
        raise refusal(
            f"{host}:{port}",
            f"Cannot listen here: {reason.partition(' (while')[0].rstrip('.')}.",
            "Stop the server that has this port, or choose another --port or --host.",
        ) from error
