"""Named arrays on disk: checkpoints, the folds' results and the maps of a study."""

from collections.abc import Mapping
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from data_tools.base.findings import refusal
from data_tools.base.output import atomic

Arrays = dict[str, np.ndarray]


def save_arrays(path: Path, groups: Mapping[str, Mapping[str, np.ndarray]]) -> None:
    """Write an ``.npz`` file, without pickles, whose entries are called ``<group>/<name>``."""
    entries = {f"{group}/{name}": a for group in groups for name, a in groups[group].items()}
    path.parent.mkdir(exist_ok=True)
    with atomic(path) as partial:
        np.savez(partial, allow_pickle=False, **entries)


def load_arrays(path: Path) -> dict[str, Arrays]:
    """Read what `save_arrays` wrote, by group and name. Raises `RefusalError` if damaged."""
    groups: dict[str, Arrays] = {}
    try:
        with path.open("rb") as file, np.load(file) as archive:
            for entry, array in archive.items():
                group, _, name = entry.partition("/")
                groups.setdefault(group, {})[name] = array
    except (BadZipFile, EOFError, ValueError, NotImplementedError) as error:
        raise refusal(
            path, "This file is damaged.", "Delete it, and run the command that wrote it again."
        ) from error
    return groups
