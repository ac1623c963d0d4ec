"""The gpu extra's libraries, and the reason given when a GPU lies idle. No GPU is needed."""

import ctypes
import os
import subprocess
import sys
from importlib.metadata import packages_distributions
from types import SimpleNamespace

import pytest

from serving import cuda

LIBRARY_CHECK = """
import ctypes, pathlib
from serving.runtime import load_tensorflow

load_tensorflow()
import tensorflow as tf

folder = pathlib.Path(tf.__file__).parent
libraries = [ctypes.CDLL(str(folder / f"libtensorflow_{n}.so.2")) for n in ("framework", "cc")]
name = "_ZN3tsl8internal9DsoLoader26MaybeTryDlopenGPULibrariesEv"
check = next(getattr(library, name) for library in libraries if hasattr(library, name))
# An absl::Status is one word, which is 1 for OK. Compilers return it in a register or in memory.
check.restype, in_memory = ctypes.c_size_t, ctypes.c_size_t()
in_register = check(ctypes.byref(in_memory))
print("passed" if 1 in (in_register, in_memory.value) else "failed")
"""


@pytest.fixture
def machine(monkeypatch, tmp_path):
    """Linux with a driver and the whole extra. A library loads if its file is there and empty."""
    state = SimpleNamespace(loaded=[], system={"libcuda.so.1", "nvcuda.dll"}, files={})
    for package, name in cuda.LIBRARIES.items():
        path = state.files[package] = tmp_path / "nvidia" / package / "lib" / name
        path.parent.mkdir(parents=True)
        path.touch()

    def load(library):
        whole = {str(path) for path in tmp_path.rglob("lib*.so.*") if not path.stat().st_size}
        if library not in state.system | whole:
            raise OSError("invalid ELF header")
        state.loaded.append(library)

    monkeypatch.setattr(ctypes, "CDLL", load)
    monkeypatch.setattr(cuda, "sys", SimpleNamespace(platform="linux", path=[str(tmp_path)]))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    return state


@pytest.mark.skipif("nvidia" not in packages_distributions(), reason="needs the gpu extra")
def test_the_gpu_extra_passes_tensorflows_own_library_check():
    environment = {k: v for k, v in os.environ.items() if k != "CUDA_VISIBLE_DEVICES"}
    ended = subprocess.run(
        [sys.executable, "-c", LIBRARY_CHECK], capture_output=True, text=True, env=environment
    )
    assert ended.stdout.split() == ["passed"], ended.stderr


def test_cusolver_is_loaded_unless_gpus_are_hidden(machine, monkeypatch):
    cuda.preload_cusolver()
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    cuda.preload_cusolver()
    assert machine.loaded == [str(machine.files["cusolver"])]


def test_without_a_driver_there_is_nothing_to_explain(machine):
    machine.system.clear()
    machine.files["cudnn"].unlink()
    assert cuda.why_no_gpu() is None


def test_native_windows_is_named(machine):
    cuda.sys.platform = "win32"
    assert "WSL" in cuda.why_no_gpu()


@pytest.mark.parametrize(("value", "words"), [("", "hides"), ("-1", "hides"), ("7", "among")])
def test_hidden_gpus_are_named(machine, monkeypatch, value, words):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", value)
    assert f"CUDA_VISIBLE_DEVICES={value!r}" in cuda.why_no_gpu()
    assert words in cuda.why_no_gpu()


def test_a_missing_library_asks_for_the_extra_unless_the_system_has_it(machine):
    machine.files["cudnn"].unlink()
    assert "libcudnn.so.9 is not installed; add the gpu extra" in cuda.why_no_gpu()
    machine.system.add("libcudnn.so.9")
    assert "nvidia-smi" in cuda.why_no_gpu()


def test_a_library_that_fails_stops_nothing_and_is_named(machine):
    machine.files["cusolver"].write_bytes(b"damaged")
    cuda.preload_cusolver()
    assert "libcusolver.so.11 does not load (invalid ELF header)" in cuda.why_no_gpu()
