"""Arrays to and from ``TensorProto``: TensorFlow's conversions, within limits."""

import math

import numpy as np
import tensorflow as tf
from tensorflow.core.framework.tensor_pb2 import TensorProto

from serving.backend import InvalidInputError
from serving.connection import MAX_MESSAGE_BYTES

MAX_RANK = 8
_TYPED_FIELDS = {
    tf.float32.as_datatype_enum: "float_val",
    tf.float64.as_datatype_enum: "double_val",
    tf.int32.as_datatype_enum: "int_val",
    tf.int64.as_datatype_enum: "int64_val",
    tf.bool.as_datatype_enum: "bool_val",
    tf.string.as_datatype_enum: "string_val",
}
_LENGTH_DELIMITED = 2
_FLOAT_VAL_TAG = bytes([TensorProto.FLOAT_VAL_FIELD_NUMBER << 3 | _LENGTH_DELIMITED])


def reply_tensor(array: np.ndarray) -> TensorProto:
    """Convert ``array`` with its values in the typed field, where TF Serving's callers look."""
    tensor = tf.make_tensor_proto(array)
    content = tensor.tensor_content
    tensor.ClearField("tensor_content")
    if content and array.dtype == np.float32:
        # Packed floats are encoded exactly as bytes are, but for the first byte. Appending a
        # map's floats one by one would take as long as the whole prediction.
        encoded = TensorProto(tensor_content=content).SerializeToString()
        tensor.MergeFromString(_FLOAT_VAL_TAG + encoded[1:])
    elif content:
        getattr(tensor, _TYPED_FIELDS[tensor.dtype]).extend(array.ravel().tolist())
    return tensor


def read_tensor(tensor: TensorProto) -> np.ndarray:
    """Convert a tensor from another program, or raise `InvalidInputError`."""
    if tensor.dtype not in _TYPED_FIELDS:
        raise InvalidInputError("A tensor is of a type that no signature has.")
    if tensor.tensor_shape.unknown_rank or len(tensor.tensor_shape.dim) > MAX_RANK:
        raise InvalidInputError(f"A tensor has no known shape, or more than {MAX_RANK} axes.")
    shape = [dimension.size for dimension in tensor.tensor_shape.dim]
    # A typed field that ends early repeats its last value, so a few bytes can describe a huge
    # tensor. The message limit therefore applies to what they describe.
    item_bytes = np.dtype(tf.as_dtype(tensor.dtype).as_numpy_dtype).itemsize
    most_bytes = item_bytes * math.prod(max(side, 1) for side in shape)
    if min(shape, default=0) < 0 or most_bytes > MAX_MESSAGE_BYTES:
        raise InvalidInputError(
            f"The shape {shape} is negative or takes more than {MAX_MESSAGE_BYTES // 2**20} MiB."
        )
    try:
        return tf.make_ndarray(tensor)
    except ValueError:
        raise InvalidInputError(f"A tensor's values do not fit its shape, {shape}.") from None
