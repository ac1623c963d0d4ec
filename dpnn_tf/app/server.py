"""Starting the app on loopback, and leaving nothing behind when it stops."""

import shutil
import socket
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import numpy as np
import uvicorn
from filelock import FileLock

from data_tools.base.findings import refusal
from data_tools.base.parallel import one_blas_thread
from dpnn_tf.app.routes import build_app
from dpnn_tf.app.worklist import Worklist
from serving.predictor import Predictor

_PREFIX = "dpnn-app-"
_LOCK = "in-use.lock"


def listen(port: int) -> socket.socket:
    """Take a port on loopback; 0 takes any that is free. Raises `RefusalError`."""
    try:
        return socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise refusal(
            f"Port {port}",
            "It is in use, or reserved.",
            f"If the app is running already, open http://127.0.0.1:{port}/. Otherwise choose "
            "another --port.",
        ) from error


@contextmanager
def app_server(predictor: Predictor) -> Iterator[uvicorn.Server]:
    """Load the model, and yield a server to ``run`` on a socket from `listen`.

    Call this in the main thread, which must be the one that imports TensorFlow. A model that
    cannot be loaded raises `RefusalError`.
    """
    # The first run of a graph also optimises it, which no user should wait for.
    blank = np.zeros(predictor.card.preprocessing.grid.shape, np.float32)
    list(predictor.predict_volumes([blank], explain=True))
    # Each scan sets this limit and then restores it, which two at once would undo for each other.
    with (
        one_blas_thread(),
        _patient_data_folder() as folder,
        closing(Worklist(predictor, folder)) as worklist,
    ):
        config = uvicorn.Config(
            build_app(worklist),
            log_level="error",
            lifespan="off",
            ws="none",
            proxy_headers=False,
            timeout_graceful_shutdown=3,
        )
        yield uvicorn.Server(config)


@contextmanager
def _patient_data_folder() -> Iterator[Path]:
    """Make a private temporary folder, and delete any that a killed app left."""
    for lock in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*/{_LOCK}"):
        with suppress(OSError):  # A running app holds its lock, and a timeout is an OSError.
            with FileLock(lock, timeout=0):
                pass
            shutil.rmtree(lock.parent)
    with (
        tempfile.TemporaryDirectory(prefix=_PREFIX, ignore_cleanup_errors=True) as folder,
        FileLock(Path(folder, _LOCK)),
    ):
        yield Path(folder).resolve()
