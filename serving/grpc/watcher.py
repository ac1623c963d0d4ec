"""Keeping a folder's newest working versions loaded while they come and go."""

from dataclasses import dataclass
from pathlib import Path

from google.protobuf.message import DecodeError
from tensorflow.core.protobuf.meta_graph_pb2 import SignatureDef
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel
from tensorflow_serving.apis.get_model_metadata_pb2 import SignatureDefMap
from tensorflow_serving.apis.prediction_log_pb2 import PredictionLog

from data_tools.base.findings import RefusalError, refusal
from data_tools.base.progress import Progress
from data_tools.records.framing import payloads
from serving.backend import InvalidInputError
from serving.export.versions import GRAPH_FILE, WARMUP_FILE, find_versions
from serving.grpc.wire import read_tensor
from serving.local import LocalModel

KEPT_VERSIONS = 2
"""The one before the newest stays, so that a client can finish the call it began with it."""

Stamp = frozenset[tuple[str, int, int, int]]
"""Each file's name, size and times. It changes when a folder's contents do."""


@dataclass(frozen=True)
class Servable:
    """A version that is loaded and warmed up."""

    model: LocalModel
    signature_defs: SignatureDefMap

    @property
    def signatures(self) -> dict[str, SignatureDef]:
        """Those that can be called; TensorFlow adds one of its own for initialising."""
        definitions = self.signature_defs.signature_def
        return {name: each for name, each in sorted(definitions.items()) if each.method_name}


class VersionWatcher:
    """Keeps the newest working versions of a model's folder loaded.

    One thread refreshes. Any may read `loaded` and `failed`, which are replaced, never edited.
    A request holds its `Servable`, so a version is freed only after its last request.
    """

    def __init__(self, model: Path, progress: Progress) -> None:
        self._model, self._progress = model, progress
        self._stamps: dict[int, Stamp] = {}
        self.loaded: dict[int, Servable] = {}
        self.failed: dict[int, RefusalError] = {}
        self._reconcile(find_versions(model))
        if not self.loaded:
            raise self.failed[max(self.failed)]

    def refresh(self) -> None:
        """Look at the folder again. If it is gone or nothing in it works, what is loaded stays."""
        try:
            self._reconcile(find_versions(self._model))
        except (RefusalError, OSError):
            return

    def _reconcile(self, folders: dict[int, Path]) -> None:
        wanted: dict[int, Servable] = {}
        news = []
        failed = {number: error for number, error in self.failed.items() if number in folders}
        for number in sorted(folders, reverse=True):
            if len(wanted) == KEPT_VERSIONS:
                break
            stamp = _stamp(folders[number])
            changed = stamp != self._stamps.get(number)
            self._stamps[number] = stamp
            if number in self.loaded:
                wanted[number] = self.loaded[number]
                if changed:
                    news.append(
                        f"Version {number} changed on disk and is still served as it was loaded. "
                        "Publish changes as a new version, or restart."
                    )
            elif changed or number not in failed:  # a copy in progress is tried again
                try:
                    wanted[number] = _load(folders[number])
                except RefusalError as error:
                    failed[number] = error
                    news.append(f"Version {number} is not served. {error}")
                else:
                    failed.pop(number, None)
                    news.append(f"Loaded version {number}.")
        if wanted:
            news += [f"Unloaded version {n}." for n in self.loaded if n not in wanted]
            self.loaded = wanted
        self.failed = failed
        if self.loaded:
            for line in news:
                self._progress.say(line)


def _stamp(folder: Path) -> Stamp:
    files = {str(path): path.stat() for path in folder.rglob("*") if path.is_file()}
    # On Windows ctime is the time of creation, and a copy has its full size from the start.
    return frozenset(
        (name, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for name, stat in files.items()
    )


def _load(version: Path) -> Servable:
    """Load a version and replay its warm-up, which tests it and spares the first caller a wait."""
    try:
        model = LocalModel(version)
        model.load()
        for record in payloads(version / WARMUP_FILE):
            request = PredictionLog.FromString(record).predict_log.request
            inputs = {name: read_tensor(tensor) for name, tensor in request.inputs.items()}
            model.run(request.model_spec.signature_name, inputs)
        graph = SavedModel.FromString((version / GRAPH_FILE).read_bytes()).meta_graphs[0]
    except (OSError, ValueError, InvalidInputError, DecodeError) as error:
        reason = str(error).partition("\n")[0]
        raise refusal(version, f"This model does not run: {reason}", "Export it again.") from error
    return Servable(model, SignatureDefMap(signature_def=graph.signature_def))
