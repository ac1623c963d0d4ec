"""What a model on disk and a model behind a server have in common."""

import re
from collections.abc import Mapping
from typing import Protocol

import numpy as np

from serving.card import ModelCard

Tensors = dict[str, np.ndarray]
"""Arrays by name, with the batch first. Strings are object arrays of bytes."""


class InvalidInputError(Exception):
    """The model refused an input. The text is the reason, without TensorFlow's stack trace."""

    def __init__(self, message: str) -> None:
        guard = re.search(r"assertion failed: \[(.*)\]", message)
        super().__init__(guard[1] if guard else message.partition("\n")[0])


class Backend(Protocol):
    """One version of one model. Threads may share it."""

    card: ModelCard

    def load(self) -> None:
        """Do the slow work that the first `run` would otherwise do."""

    def run(self, signature: str, inputs: Mapping[str, np.ndarray]) -> Tensors:
        """Compute all the outputs of a signature, or raise `InvalidInputError`."""
