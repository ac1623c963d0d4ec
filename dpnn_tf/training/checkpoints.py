"""All that a stage needs to go on exactly where it was stopped."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path

import keras
import numpy as np
from filelock import FileLock

from data_tools.base.archives import Arrays, load_arrays, save_arrays


def snapshot(variables: list[keras.Variable]) -> Arrays:
    return {str(at): variable.numpy() for at, variable in enumerate(variables)}


def restore(variables: list[keras.Variable], values: Arrays) -> None:
    for at, variable in enumerate(variables):
        variable.assign(values[str(at)])


@dataclass
class Checkpoint:
    """A stage's saved state. Only the chief worker has it ``writable``; the others read it."""

    path: Path
    writable: bool
    history: list[dict[str, float]] = field(default_factory=list)
    """One row of measures per finished epoch."""
    best: Arrays = field(default_factory=dict)
    """The weights that the stage would end with if it ended now."""

    def lock(self) -> AbstractContextManager:
        """Lock the checkpoint, so that folds in separate jobs wait for their shared pretraining."""
        return FileLock(self.path.with_suffix(".lock")) if self.writable else nullcontext()

    def resume(self, variables: list[keras.Variable]) -> None:
        if self.path.exists():
            saved = load_arrays(self.path)
            restore(variables, saved["current"])
            self.best = saved["best"]
            rows = np.transpose(list(saved["history"].values())).tolist()
            self.history = [dict(zip(saved["history"], row, strict=True)) for row in rows]

    def save(self, variables: list[keras.Variable]) -> None:
        if self.writable:
            history = {name: np.array([r[name] for r in self.history]) for name in self.history[0]}
            groups = {"current": snapshot(variables), "best": self.best, "history": history}
            save_arrays(self.path, groups)
