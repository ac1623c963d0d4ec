"""Arrays to and from ``TensorProto``, within limits and with few copies."""

import math

import numpy as np
from tensorflow.core.framework import types_pb2
from tensorflow.core.framework.tensor_pb2 import TensorProto

from serving.backend import InvalidInputError
from serving.connection import MAX_MESSAGE_BYTES

MAX_RANK = 8
_TYPES: dict[int, tuple[np.dtype, str]] = {
    types_pb2.DT_FLOAT: (np.dtype("<f4"), "float_val"),
    types_pb2.DT_INT32: (np.dtype("<i4"), "int_val"),
    types_pb2.DT_STRING: (np.dtype(object), "string_val"),
}
_CODES = {dtype: code for code, (dtype, _) in _TYPES.items()}
_FLOAT_VAL_TAG = bytes([TensorProto.FLOAT_VAL_FIELD_NUMBER << 3 | 2])


def write_input(array: np.ndarray, tensor: TensorProto) -> None:
    """Fill ``tensor`` with raw bytes, the form that servers read fastest."""
    _describe(array, tensor)
    tensor.tensor_content = array.tobytes()


def write_output(array: np.ndarray, tensor: TensorProto) -> None:
    """Fill the typed field of ``tensor``, where TF Serving's callers look for a reply."""
    _describe(array, tensor)
    if array.dtype == object:
        tensor.string_val.extend(array.flat)
    elif array.size:
        # Packed floats are encoded exactly as bytes are, but for the tag. Appending them one by
        # one would take as long as the whole prediction.
        as_bytes = TensorProto(tensor_content=array.tobytes()).SerializeToString()
        tensor.MergeFromString(_FLOAT_VAL_TAG + as_bytes[1:])


def read_tensor(tensor: TensorProto) -> np.ndarray:
    """Read either form. As in TensorFlow, a typed field that ends early repeats its last value."""
    if tensor.dtype not in _TYPES:
        raise InvalidInputError("A tensor is not of type float32, int32 or string.")
    dtype, field = _TYPES[tensor.dtype]
    if tensor.tensor_shape.unknown_rank or len(tensor.tensor_shape.dim) > MAX_RANK:
        raise InvalidInputError(f"A tensor has no known shape, or more than {MAX_RANK} axes.")
    shape = [dimension.size for dimension in tensor.tensor_shape.dim]
    # A few bytes can describe a huge tensor, so the message limit applies to what they describe.
    bound = math.prod(max(side, 1) for side in shape) * dtype.itemsize
    if min(shape, default=0) < 0 or bound > MAX_MESSAGE_BYTES:
        raise InvalidInputError(
            f"The shape {shape} is negative or takes more than {MAX_MESSAGE_BYTES >> 20} MiB."
        )
    size, content, typed = math.prod(shape), tensor.tensor_content, getattr(tensor, field)
    if content and dtype.kind != "O" and len(content) == size * dtype.itemsize:
        return np.frombuffer(content, dtype).reshape(shape)
    if content or len(typed) > size:
        raise InvalidInputError(f"A tensor's values do not fit its shape, {shape}.")
    values = np.array(list(typed) if dtype.kind == "O" else typed, dtype)
    if len(values) < size:
        values = np.pad(values, (0, size - len(values)), "edge" if len(values) else "constant")
    return values.reshape(shape)


def _describe(array: np.ndarray, tensor: TensorProto) -> None:
    tensor.dtype = _CODES[array.dtype]
    for side in array.shape:
        tensor.tensor_shape.dim.add(size=side)
