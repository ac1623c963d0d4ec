"""One scan as a ``tf.train.Example`` in a TFRecord file, written and read without TensorFlow.

`prepare` and the baselines never load TensorFlow, and training reads records in any order
by their offsets, which TensorFlow's own reader cannot do.
"""

import math
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Self

import numpy as np
from google.protobuf import descriptor_pb2, message_factory, text_format

from data_tools.records.framing import frame, payloads

# The part of TensorFlow's example.proto that we use, which is otherwise only to be had by
# importing TensorFlow.
_SCHEMA = """
name: "dpnn_example.proto" syntax: "proto3"
message_type { name: "Bytes" field { name: "value" number: 1 type: TYPE_BYTES } }
message_type { name: "Floats"
  field { name: "value" number: 1 type: TYPE_FLOAT label: LABEL_REPEATED } }
message_type { name: "Ints"
  field { name: "value" number: 1 type: TYPE_INT64 label: LABEL_REPEATED } }
message_type { name: "Feature"
  field { name: "bytes_list" number: 1 type_name: "Bytes" }
  field { name: "float_list" number: 2 type_name: "Floats" }
  field { name: "int64_list" number: 3 type_name: "Ints" } }
message_type { name: "Entry"
  field { name: "key" number: 1 type: TYPE_STRING }
  field { name: "value" number: 2 type_name: "Feature" } }
message_type { name: "Features"
  field { name: "feature" number: 1 type_name: "Entry" label: LABEL_REPEATED } }
message_type { name: "Example" field { name: "features" number: 1 type_name: "Features" } }
"""
_Example = message_factory.GetMessages(
    [text_format.Parse(_SCHEMA, descriptor_pb2.FileDescriptorProto())]
)["Example"]
_FLOAT_OF_HALF = np.arange(2**16, dtype=np.uint16).view(np.float16).astype(np.float32)
"""By bit pattern. Looking a half up takes a third of the time that NumPy takes to convert it."""


@dataclass(frozen=True)
class Record:
    """A scan and its pretraining target.

    Half precision halves disk and memory at a rounding error of 0.05%, far below PET noise.
    """

    halves: np.ndarray
    """float16 ``[x, y, z]``; times ``unit`` it is the preprocessed volume."""
    unit: float
    """A power of two that keeps data in any units inside half precision's range."""
    target: np.ndarray
    """float32 ``[y, z, maps]``."""

    @classmethod
    def of(cls, volume: np.ndarray, target: np.ndarray) -> Self:
        """Round a preprocessed volume to half precision, and pair it with its target."""
        unit = 2.0 ** math.frexp(max(volume.max(), -volume.min()))[1]
        return cls((volume / np.float32(unit)).astype("<f2"), unit, target.astype("<f4"))

    @property
    def volume(self) -> np.ndarray:
        """The preprocessed float32 ``[x, y, z]``."""
        volume = _FLOAT_OF_HALF.take(self.halves.view("<u2"))
        volume *= np.float32(self.unit)
        return volume

    def encode(self, subject: str) -> bytes:
        """Return the framed TFRecord entry."""
        features = {
            "subject": {"bytes_list": {"value": subject.encode()}},
            "shape": {"int64_list": {"value": self.halves.shape}},
            "unit": {"float_list": {"value": [self.unit]}},
            "volume": {"bytes_list": {"value": self.halves.tobytes()}},
            "target": {"bytes_list": {"value": self.target.tobytes()}},
        }
        entries = [{"key": key, "value": value} for key, value in features.items()]
        return frame(_Example(features={"feature": entries}).SerializeToString())

    @classmethod
    def read(cls, shard: Path, offset: int) -> Self:
        """Read one entry. Raises ValueError if it is missing, cut short or altered."""
        (payload,) = islice(payloads(shard, offset), 1)
        features = {e.key: e.value for e in _Example.FromString(payload).features.feature}
        shape = tuple(features["shape"].int64_list.value)
        return cls(
            halves=np.frombuffer(features["volume"].bytes_list.value, "<f2").reshape(shape),
            unit=features["unit"].float_list.value[0],
            target=np.frombuffer(features["target"].bytes_list.value, "<f4").reshape(
                *shape[1:], -1
            ),
        )
