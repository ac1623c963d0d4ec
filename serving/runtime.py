"""Loading TensorFlow with our settings and without its start-up lines."""

import gc
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr
from functools import cache
from pathlib import Path
from typing import TextIO

from serving.cuda import preload_cusolver

_STDERR = 2
_importing = threading.Lock()


def load_tensorflow() -> None:
    """Import TensorFlow, once. Call this before importing a module that imports it.

    It initialises no device. Set ``TF_CPP_MIN_LOG_LEVEL=0`` to see TensorFlow's own messages.
    """
    with _importing:
        _import_tensorflow()


@cache
def _import_tensorflow() -> None:
    os.environ["KERAS_BACKEND"] = "tensorflow"
    # TensorFlow leaves oneDNN off on CPUs without VNNI, where it speeds training up as well.
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    preload_cusolver()
    with _native_messages_hidden(), _garbage_collection_paused():
        import tensorflow as tf

        tf.config.list_physical_devices()
    tf.get_logger().setLevel("ERROR")


@contextmanager
def _garbage_collection_paused() -> Iterator[None]:
    """Spare the collector its passes over the million lasting objects that the import makes."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@contextmanager
def _native_messages_hidden() -> Iterator[None]:
    """Discard what C++ writes to standard error, while ``sys.stderr`` still reaches the screen.

    TensorFlow writes its first lines before it reads any logging setting.
    """
    if os.environ["TF_CPP_MIN_LOG_LEVEL"] != "3" or sys.__stderr__ is None:
        yield
        return
    sys.stderr.flush()
    # This stream is never closed, since the loggers that are made during the import keep it.
    screen = os.fdopen(
        os.dup(_STDERR),
        "w",
        buffering=1,
        encoding=sys.__stderr__.encoding,
        errors="backslashreplace",
        closefd=False,
    )
    with ExitStack() as undo:
        if _descriptor(sys.stderr) == _STDERR:
            undo.enter_context(redirect_stderr(screen))
        undo.callback(os.dup2, screen.fileno(), _STDERR)
        with Path(os.devnull).open("wb") as nowhere:
            os.dup2(nowhere.fileno(), _STDERR)
        yield


def _descriptor(stream: TextIO) -> int | None:
    """Return a stream's file descriptor. Notebooks and test runners use streams without one."""
    try:
        return stream.fileno()
    except OSError:
        return None
