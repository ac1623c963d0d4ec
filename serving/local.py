"""A SavedModel run by TensorFlow's C++ loader, through the C API of the installed wheel.

This is the loader of TF Serving, so a model behaves here as it does there. It also starts several
times sooner than ``import tensorflow``, which would be most of the time of predicting a scan.
"""

import ctypes
import functools
import importlib.util
import os
import re
import weakref
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from ctypes import c_char_p, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path

import numpy as np

from data_tools.base.findings import refusal
from serving.export.versions import verify

Tensors = dict[str, np.ndarray]

_FLOAT, _INT32, _STRING = 1, 3, 7
_NUMBER_TYPES = {_FLOAT: np.dtype(np.float32), _INT32: np.dtype(np.int32)}
_STRING_STRUCT_BYTES = 24
_INVALID_ARGUMENT = 3
_CPU_ONLY = b"\x0a\x07\x0a\x03GPU\x10\x00"
"""The serialised ``ConfigProto(device_count={"GPU": 0})``."""

_P = c_void_p
_PROTOTYPES = {
    "TF_NewStatus": (_P,),
    "TF_DeleteStatus": (None, _P),
    "TF_GetCode": (c_int, _P),
    "TF_Message": (c_char_p, _P),
    "TF_NewGraph": (_P,),
    "TF_DeleteGraph": (None, _P),
    "TF_GraphOperationByName": (_P, _P, c_char_p),
    "TF_NewSessionOptions": (_P,),
    "TF_SetConfig": (None, _P, c_char_p, c_size_t, _P),
    "TF_DeleteSessionOptions": (None, _P),
    "TF_LoadSessionFromSavedModel": (_P, _P, _P, c_char_p, _P, c_int, _P, _P, _P),
    "TF_SessionRun": (None, _P, _P, _P, _P, c_int, _P, _P, c_int, _P, c_int, _P, _P),
    "TF_DeleteSession": (None, _P, _P),
    "TF_AllocateTensor": (_P, c_int, _P, c_int, c_size_t),
    "TF_DeleteTensor": (None, _P),
    "TF_TensorType": (c_int, _P),
    "TF_NumDims": (c_int, _P),
    "TF_Dim": (c_int64, _P, c_int),
    "TF_TensorData": (_P, _P),
    "TF_StringGetDataPointer": (_P, _P),
    "TF_StringGetSize": (c_size_t, _P),
}


class InvalidInputError(Exception):
    """The graph's guards turned the input down; the text is theirs."""

    def __init__(self, message: str) -> None:
        said = re.search(r"assertion failed: \[(.*)\]", message)
        super().__init__(said[1] if said else message.partition("\n")[0])


class _Port(ctypes.Structure):
    """``TF_Output``: one output of one operation."""

    _fields_ = (("operation", c_void_p), ("index", c_int))


@functools.cache
def load_library() -> ctypes.CDLL:
    """TensorFlow's C API. Loading it writes the same start-up lines as importing TensorFlow."""
    package = importlib.util.find_spec("tensorflow")
    assert package and package.origin
    path = next(Path(package.origin).parent.glob("libtensorflow_cc.*"), None)
    if path is None:
        raise refusal(
            package.origin,
            "This build of TensorFlow lacks its C library, libtensorflow_cc.",
            "Install dpnn-tf on Linux or macOS; on Windows, inside WSL.",
        )
    library = ctypes.CDLL(str(path))
    for name, (result, *arguments) in _PROTOTYPES.items():
        function = getattr(library, name)
        function.restype, function.argtypes = result, arguments
    return library


@contextmanager
def _checked() -> Iterator[int]:
    """Yield a ``TF_Status``, and raise what it holds afterwards."""
    api = load_library()
    status = api.TF_NewStatus()
    try:
        yield status
        if code := api.TF_GetCode(status):
            error = InvalidInputError if code == _INVALID_ARGUMENT else RuntimeError
            raise error(api.TF_Message(status).decode(errors="replace"))
    finally:
        api.TF_DeleteStatus(status)


class Session:
    """One loaded version. Threads may share it, and it is freed with its last reference."""

    def __init__(self, version: Path) -> None:
        self.card, manifest = verify(version)
        self.signatures = manifest.signatures
        api = load_library()
        self._graph, options = api.TF_NewGraph(), api.TF_NewSessionOptions()
        folder, tags = os.fsencode(version.resolve()), (c_char_p * 1)(b"serve")
        try:
            with _checked() as status:
                api.TF_SetConfig(options, _CPU_ONLY, len(_CPU_ONLY), status)
                self._session = api.TF_LoadSessionFromSavedModel(
                    options, None, folder, tags, 1, self._graph, None, status
                )
        except (InvalidInputError, RuntimeError) as error:
            api.TF_DeleteGraph(self._graph)
            reason = str(error).partition("\n")[0]
            raise refusal(
                version, f"TensorFlow cannot load this model: {reason}", "Export it again."
            ) from error
        finally:
            api.TF_DeleteSessionOptions(options)
        weakref.finalize(self, _free, self._session, self._graph).atexit = False

    def run(
        self, signature: str, inputs: Mapping[str, np.ndarray], outputs: Sequence[str] = ()
    ) -> Tensors:
        """Compute ``outputs``, by default all. Strings come back as object arrays of bytes."""
        api, names = load_library(), self.signatures[signature]
        outputs = outputs or list(names.outputs)
        feeds = self._ports([names.inputs[name] for name in inputs])
        fetches = self._ports([names.outputs[name] for name in outputs])
        with ExitStack() as cleanup:
            fed, fetched = (c_void_p * len(feeds))(), (c_void_p * len(fetches))()
            cleanup.callback(_delete_tensors, fed, fetched)
            for position, array in enumerate(inputs.values()):
                fed[position] = _to_tensor(array)
            with _checked() as status:
                ends = (feeds, fed, len(feeds), fetches, fetched, len(fetches))
                api.TF_SessionRun(self._session, None, *ends, None, 0, None, status)
            return {name: _to_array(tensor) for name, tensor in zip(outputs, fetched, strict=True)}

    def _ports(self, tensor_names: list[str]) -> ctypes.Array:
        ports = []
        for name in tensor_names:
            operation, _, index = name.rpartition(":")
            found = load_library().TF_GraphOperationByName(self._graph, operation.encode())
            ports.append(_Port(found, int(index)))
        return (_Port * len(ports))(*ports)


def _free(session: int, graph: int) -> None:
    with _checked() as status:
        load_library().TF_DeleteSession(session, status)
    load_library().TF_DeleteGraph(graph)


def _delete_tensors(*arrays: ctypes.Array) -> None:
    for array in arrays:
        for tensor in array:
            load_library().TF_DeleteTensor(tensor)


def _to_tensor(array: np.ndarray) -> int:
    array = np.asarray(array, order="C")
    code = next((code for code, dtype in _NUMBER_TYPES.items() if dtype == array.dtype), None)
    if code is None:
        raise InvalidInputError("An input is neither float32 nor int32.")
    shape = (c_int64 * array.ndim)(*array.shape)
    tensor = load_library().TF_AllocateTensor(code, shape, array.ndim, array.nbytes)
    ctypes.memmove(load_library().TF_TensorData(tensor), array.ctypes.data, array.nbytes)
    return tensor


def _to_array(tensor: int) -> np.ndarray:
    api = load_library()
    shape = [api.TF_Dim(tensor, axis) for axis in range(api.TF_NumDims(tensor))]
    code, data = api.TF_TensorType(tensor), api.TF_TensorData(tensor)
    if code != _STRING:
        array = np.empty(shape, _NUMBER_TYPES[code])
        ctypes.memmove(array.ctypes.data, data, array.nbytes)
        return array
    strings = np.empty(shape, object)
    for position in range(strings.size):
        text = data + position * _STRING_STRUCT_BYTES
        strings.flat[position] = ctypes.string_at(
            api.TF_StringGetDataPointer(text), api.TF_StringGetSize(text)
        )
    return strings
