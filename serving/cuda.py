"""NVIDIA's libraries: helping TensorFlow to find them, and saying why it uses no GPU."""

import ctypes
import os
import sys
from contextlib import suppress
from pathlib import Path

LIBRARIES = {
    "cuda_runtime": "libcudart.so.12",
    "cublas": "libcublas.so.12",
    "cufft": "libcufft.so.11",
    "cusolver": "libcusolver.so.11",
    "cusparse": "libcusparse.so.12",
    "cudnn": "libcudnn.so.9",
}
"""Those without which TensorFlow registers no GPU, by the ``nvidia`` package that holds each."""


def preload_cusolver() -> None:
    """Load the ``gpu`` extra's cuSOLVER, if it is installed, before TensorFlow looks for GPUs.

    TensorFlow 2.21 searches the folder of every NVIDIA package but this one. It does find a
    library that is already loaded. A failure is left for `why_no_gpu` to report.
    """
    path = _installed_library("cusolver")
    if path and not _gpus_are_hidden():
        with suppress(OSError):
            ctypes.CDLL(str(path))


def why_no_gpu() -> str | None:
    """Say why TensorFlow found no GPU, as a clause. Without an NVIDIA driver, return None."""
    if _load_error("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"):
        return None
    if sys.platform == "win32":
        return "TensorFlow has no GPU support on native Windows (it has inside WSL 2)"
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if _gpus_are_hidden():
        return f"CUDA_VISIBLE_DEVICES={visible!r} hides every GPU"
    for package, name in LIBRARIES.items():
        path = _installed_library(package)
        error = _load_error(str(path or name))
        if error and path:
            return f"{name} does not load ({error}); install dpnn-tf's gpu extra again"
        if error:
            return f'{name} is not installed; add the gpu extra with pip install ".[gpu]"'
    among = f" among CUDA_VISIBLE_DEVICES={visible!r}" if visible else ""
    return (
        f"TensorFlow finds no usable GPU{among}; check nvidia-smi, "
        "or set TF_CPP_MIN_LOG_LEVEL=0 to see TensorFlow's reason"
    )


def _gpus_are_hidden() -> bool:
    return os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")


def _installed_library(package: str) -> Path | None:
    for folder in sys.path:
        path = Path(folder, "nvidia", package, "lib", LIBRARIES[package])
        if folder and os.access(path, os.R_OK):
            return path
    return None


def _load_error(library: str) -> str | None:
    """Try to load a library, and return the system's complaint if there is one."""
    try:
        ctypes.CDLL(library)
    except OSError as error:
        return str(error)
    return None
