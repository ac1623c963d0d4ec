"""A model on disk, run in this process."""

import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from data_tools.base.findings import refusal
from serving.backend import Tensors
from serving.export.versions import verify
from serving.runtime import load_tensorflow

if TYPE_CHECKING:
    from serving.export.graph import Graph


class LocalModel:
    """One version's folder. Threads may share it.

    Opening it checks the card and the hashes. TensorFlow and the graph, which take seconds, are
    loaded by `load` or the first `run`. Each step raises `RefusalError` for an unusable model.
    """

    def __init__(self, version: Path) -> None:
        self.card, self._manifest = verify(version)
        self._version = version.resolve()
        self._graph: Graph | None = None
        self._loading = threading.Lock()

    def load(self) -> None:
        """Load TensorFlow and the graph in the calling thread, unless they are loaded."""
        self._loaded_graph()

    def run(
        self, signature: str, inputs: Mapping[str, np.ndarray], outputs: Sequence[str] = ()
    ) -> Tensors:
        """Return the ``outputs`` of a signature, by default all, or raise `InvalidInputError`."""
        results = self._loaded_graph().run(signature, inputs)
        return {name: results[name] for name in outputs or results}

    def _loaded_graph(self) -> "Graph":
        with self._loading:
            if self._graph is None:
                load_tensorflow()
                from serving.export.graph import Graph

                graph = Graph(self._version)
                if verify(self._version)[1] != self._manifest:
                    raise refusal(
                        self._version,
                        "This model was replaced after it was opened.",
                        "Open it again.",
                    )
                self._graph = graph
            return self._graph
