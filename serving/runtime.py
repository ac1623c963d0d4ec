"""Loading TensorFlow with our settings and without its start-up noise."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path


@contextmanager
def _native_errors_hidden() -> Iterator[None]:
    """TensorFlow's first messages come from C++ before it reads any logging setting."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    sys.stderr.flush()
    screen = os.dup(2)
    try:
        if os.environ["TF_CPP_MIN_LOG_LEVEL"] == "3":
            with Path(os.devnull).open("w") as nowhere:
                os.dup2(nowhere.fileno(), 2)
        yield
    finally:
        os.dup2(screen, 2)
        os.close(screen)


@cache
def load_tensorflow() -> None:
    """Call before importing a module that imports TensorFlow. It initialises no device."""
    os.environ["KERAS_BACKEND"] = "tensorflow"
    # TensorFlow leaves oneDNN off on CPUs without VNNI, where it speeds training up as well.
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    with _native_errors_hidden():
        import tensorflow as tf

        tf.get_logger().setLevel("ERROR")
        tf.config.list_physical_devices()


@cache
def load_inference_library() -> None:
    """Call before opening an export, which needs TensorFlow's C++ library and not its Python."""
    from serving.local import load_library

    with _native_errors_hidden():
        load_library()
