"""Model folders: ``BASE/<integer>/`` is one version, and it appears whole or not at all."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from filelock import FileLock
from pydantic import field_validator

from data_tools.base.findings import refusal
from data_tools.base.ledger import file_sha256
from data_tools.base.schema import Section, Stored
from serving.card import ModelCard

GRAPH_FILE = "saved_model.pb"
CARD_FILE = "assets.extra/model_card.json"
MANIFEST_FILE = "assets.extra/manifest.json"
STATISTICS_FILE = "assets.extra/statistics.npz"
WARMUP_FILE = "assets.extra/tf_serving_warmup_requests"

_INNER_PATH = re.compile(r"\w[\w.-]*(/\w[\w.-]*)*")


class Signature(Section):
    """The graph's tensor for each named input and output."""

    inputs: dict[str, str]
    outputs: dict[str, str]


class Manifest(Stored):
    """The files of a version, and the names that a TensorFlow session needs to run it."""

    KIND: ClassVar[str] = "model"

    sha256: dict[str, str]
    """Of every other file. The weights are constants in the graph, which has no checksum itself."""
    signatures: dict[str, Signature]

    @field_validator("sha256")
    @classmethod
    def _check_names(cls, sha256: dict[str, str]) -> dict[str, str]:
        if GRAPH_FILE not in sha256 or CARD_FILE not in sha256:
            raise ValueError("The graph and the card must be listed.")
        if not all(_INNER_PATH.fullmatch(name) for name in sha256):
            raise ValueError("Every file must lie inside the version's folder.")
        return sha256


def verify(version: Path) -> tuple[ModelCard, Manifest]:
    """Read a version's description, refusing it if it is of a newer format, partial or altered."""
    card = ModelCard.read(version / CARD_FILE)
    manifest = Manifest.read(version / MANIFEST_FILE)
    for name, sha256 in manifest.sha256.items():
        path = version / name
        if not path.is_file() or file_sha256(path) != sha256:
            raise refusal(
                path,
                "This part of the model is missing, damaged or edited.",
                "Copy or export it again. In a run, delete model/ and run the same `dpnn train`.",
            )
    return card, manifest


def list_versions(base: Path) -> dict[int, Path]:
    """List the entries named by an integer, oldest first. TF Serving takes each for a version."""
    entries = base.iterdir() if base.is_dir() else ()
    versions = {int(entry.name): entry for entry in entries if entry.name.isdecimal()}
    return dict(sorted(versions.items()))


def is_version(folder: Path) -> bool:
    """Tell whether ``folder`` is one version, whole or not."""
    return (folder / GRAPH_FILE).exists() or (folder / CARD_FILE).exists()


def find_versions(model: Path) -> dict[int, Path]:
    """List the versions, oldest first, of a run folder, a base folder or one version's folder."""
    if is_version(model):
        name = model.resolve().name
        return {int(name) if name.isdecimal() else 1: model}
    if versions := list_versions(model / "model") or list_versions(model):
        return versions
    raise refusal(
        model,
        "No model is here." if model.exists() else "There is no such folder.",
        "Give the folder of a finished `dpnn train`, `adapt` or `export`, one method's folder in a "
        "comparison (tensor-svm has no model), or grpc://HOST:PORT/NAME.",
    )


def newest_version(model: Path) -> Path:
    """Return the folder of the highest version that `find_versions` lists."""
    versions = find_versions(model)
    return versions[max(versions)]


@dataclass
class Draft:
    """A version that is being written."""

    folder: Path
    """Where to write; once the block has ended, the published version."""


@contextmanager
def next_version(base: Path) -> Iterator[Draft]:
    """Yield a hidden folder in ``base`` and rename it to the next version if the block succeeds.

    Writers take turns under a lock that dies with its process, so a draft that is already there
    was left by a killed one.
    """
    if base.is_file() or is_version(base):
        raise refusal(
            base,
            "This is a file or one version of a model; a folder that holds versions is needed.",
            "Choose another folder.",
        )
    partial = base / ".dpnn-partial-version"
    try:
        base.mkdir(parents=True, exist_ok=True)
        with FileLock(base / ".dpnn-versions.lock"):
            shutil.rmtree(partial, ignore_errors=True)
            draft = Draft(partial)
            try:
                partial.mkdir()
                yield draft
                _flush_to_disk(partial)
                number = max(list_versions(base), default=0) + 1
                draft.folder = partial.rename(base / str(number))
            finally:
                shutil.rmtree(partial, ignore_errors=True)
    except OSError as error:
        raise refusal(
            base,
            f"The model could not be written ({error.strerror or error}); no version was added.",
            "Check the free space and your right to write here, then run the command again.",
        ) from error


def _flush_to_disk(folder: Path) -> None:
    """Write every file through, so that a full network disk or a power cut leaves no version."""
    for path in folder.rglob("*"):
        if path.is_file():
            with path.open("ab") as file:
                os.fsync(file.fileno())
