"""TensorFlow's C++ SavedModel loader, which is TF Serving's, through the wheel's C API.

`tf.saved_model.load` runs exports that this loader cannot, so only this shows that one can be
served. It frees nothing, and the Windows wheel lacks the library.
"""

import ctypes
import os
from ctypes import c_char_p, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel


class Port(ctypes.Structure):
    """``TF_Output``: one output of one operation."""

    _fields_ = (("operation", c_void_p), ("index", c_int))


def call(name, *arguments, returns=c_void_p):
    """Call a function of the C API. A pointer comes back wrapped, ready to be passed on."""
    path = next(Path(tf.__file__).parent.glob("libtensorflow_cc.*"), None)
    if path is None:
        pytest.skip("this TensorFlow wheel has no C++ loader")
    function = getattr(ctypes.CDLL(str(path)), name)
    function.restype = returns
    result = function(*arguments)
    return c_void_p(result) if returns is c_void_p else result


def checked(name, *arguments):
    status = call("TF_NewStatus")
    result = call(name, *arguments, status)
    if call("TF_GetCode", status, returns=c_int):
        raise RuntimeError(call("TF_Message", status, returns=c_char_p).decode())
    return result


class CppModel:
    def __init__(self, version):
        self.graph, options = call("TF_NewGraph"), call("TF_NewSessionOptions")
        what = (os.fsencode(version), (c_char_p * 1)(b"serve"), 1)
        self.session = checked(
            "TF_LoadSessionFromSavedModel", options, None, *what, self.graph, None
        )
        saved = SavedModel.FromString((version / "saved_model.pb").read_bytes())
        self.signatures = saved.meta_graphs[0].signature_def

    def run(self, signature, inputs, outputs=()):
        """Compute ``outputs``, by default all, and return those that are float32."""
        definition = self.signatures[signature]
        outputs = list(outputs or definition.outputs)
        feeds = ports(self.graph, [definition.inputs[name].name for name in inputs])
        fetches = ports(self.graph, [definition.outputs[name].name for name in outputs])
        fed = (c_void_p * len(feeds))(*map(to_tensor, inputs.values()))
        fetched = (c_void_p * len(fetches))()
        ends = (feeds, fed, len(feeds), fetches, fetched, len(fetches))
        checked("TF_SessionRun", self.session, None, *ends, None, 0, None)
        return {
            name: to_floats(c_void_p(tensor))
            for name, tensor in zip(outputs, fetched, strict=True)
            if definition.outputs[name].dtype == tf.float32
        }


def ports(graph, tensor_names):
    found = (Port * len(tensor_names))()
    for port, tensor_name in zip(found, tensor_names, strict=True):
        operation, _, index = tensor_name.rpartition(":")
        port.operation = call("TF_GraphOperationByName", graph, operation.encode())
        port.index = int(index)
        assert port.operation, tensor_name
    return found


def to_tensor(array):
    code, shape = tf.as_dtype(array.dtype).as_datatype_enum, (c_int64 * array.ndim)(*array.shape)
    tensor = call("TF_AllocateTensor", code, shape, array.ndim, c_size_t(array.nbytes))
    ctypes.memmove(call("TF_TensorData", tensor), array.tobytes(), array.nbytes)
    return tensor


def to_floats(tensor):
    axes = range(call("TF_NumDims", tensor, returns=c_int))
    array = np.empty([call("TF_Dim", tensor, axis, returns=c_int64) for axis in axes], np.float32)
    ctypes.memmove(array.ctypes.data, call("TF_TensorData", tensor), array.nbytes)
    return array
