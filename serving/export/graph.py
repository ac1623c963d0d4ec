"""An export's signatures, run on the CPU. Call `load_tensorflow` before importing this."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import tensorflow as tf

from data_tools.base.findings import RefusalError, refusal
from serving.backend import InvalidInputError, Tensors

CPU = "/CPU:0"


class Graph:
    """The graph of one version, in memory. Raises `RefusalError` if it cannot be loaded."""

    def __init__(self, version: Path) -> None:
        self._version = version
        # The weights are constants, so the checkpoint is empty. Its reader would take the
        # brackets and stars in a folder's name for a pattern.
        options = tf.saved_model.LoadOptions(experimental_skip_checkpoint=True)
        try:
            with tf.device(CPU):
                self._saved_model = tf.saved_model.load(str(version.resolve()), options=options)
            self._signatures = dict(self._saved_model.signatures)
        except Exception as error:  # TensorFlow raises a dozen types for a graph it cannot read.
            raise self._unusable(f"TensorFlow cannot load this model: {_cause(error)}") from error

    def network(self, scaled: tf.Tensor) -> dict[str, tf.Tensor]:
        """Run the ensemble alone, without guards or decision. Format 1 does not keep it apart."""
        return self._saved_model.network(scaled)

    def run(self, signature: str, inputs: Mapping[str, np.ndarray]) -> Tensors:
        """Compute all the outputs of a signature, or raise `InvalidInputError`."""
        if signature not in self._signatures:
            raise self._unusable(f"This model has no signature called {signature}.")
        function = self._signatures[signature]
        _, specs = function.structured_input_signature
        _check_inputs(signature, inputs, specs)
        try:
            with tf.device(CPU):
                outputs = function(**{name: tf.constant(array) for name, array in inputs.items()})
        except tf.errors.InvalidArgumentError as error:
            raise InvalidInputError(error.message) from None
        except tf.errors.ResourceExhaustedError as error:
            raise refusal(
                self._version, "The memory ran out.", "Close other programs and try again."
            ) from error
        except tf.errors.OpError as error:
            raise self._unusable(f"TensorFlow cannot run this model: {_cause(error)}") from error
        return {name: tensor.numpy() for name, tensor in outputs.items()}

    def _unusable(self, problem: str) -> RefusalError:
        return refusal(self._version, problem, "Export it again with this version of dpnn-tf.")


def _check_inputs(
    signature: str, inputs: Mapping[str, np.ndarray], specs: Mapping[str, tf.TensorSpec]
) -> None:
    if set(inputs) != set(specs):
        raise InvalidInputError(f"The inputs of {signature} are: {', '.join(specs)}.")
    for name, array in inputs.items():
        spec = specs[name]
        if array.dtype != spec.dtype.as_numpy_dtype:
            raise InvalidInputError(f"The type of {name} must be {spec.dtype.name}.")
        if not spec.shape.is_compatible_with(array.shape):
            expected = ", ".join(str(side or "batch") for side in spec.shape)
            raise InvalidInputError(
                f"The shape of {name} is {list(array.shape)}, and must be [{expected}]."
            )


def _cause(error: Exception) -> str:
    return str(error).strip().partition("\n")[0].rstrip(".:") + "."
