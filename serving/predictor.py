"""From scans to answers, by a model on disk or behind a gRPC address."""

from collections import deque
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from threading import Event
from typing import Literal, cast

import numpy as np
from nibabel import Nifti1Image
from nibabel.spatialimages import SpatialImage

from data_tools.base.findings import Finding
from data_tools.base.parallel import one_blas_thread, ordered_map, threaded_map
from data_tools.scan.reading.identity import Identity
from data_tools.scan.volume import nifti_image
from data_tools.settings import ReadingOptions
from serving.backend import Backend, InvalidInputError
from serving.card import ModelCard
from serving.connection import Address, ConnectionOptions, is_address
from serving.export.versions import newest_version
from serving.intake import Intake, Picture, take_in
from serving.local import LocalModel
from serving.runtime import load_tensorflow

IN_FLIGHT = 4
"""Scans being answered at once, while the next ones are read. Their threads mostly wait."""
READ_AHEAD = 64
"""The most scans that wait in memory for the model to load; 4 MB each at 2 mm."""

Scan = str | Path | SpatialImage


@dataclass(frozen=True)
class Prediction:
    """The answer for one scan. A refused scan has no class, probabilities or attribution."""

    path: str
    status: Literal["ok", "indeterminate", "refused"]
    message: str
    """Why the scan is indeterminate or refused, and any advice about its file."""
    predicted: str | None = None
    """The likeliest class, even when the status is indeterminate."""
    probabilities: dict[str, float] = field(default_factory=dict)
    unlikeness: float | None = None
    """Distance from the training cohort; above 1 the scan is indeterminate."""
    projection: np.ndarray | None = field(default=None, repr=False)
    """``[height, width, maps]``."""
    quality: dict[str, float] = field(default_factory=dict)
    registered: bool = False
    voxels_sha256: str | None = None
    volume: np.ndarray | None = field(default=None, repr=False)
    """With ``explain``: the preprocessed scan on the card's grid."""
    attribution: np.ndarray | None = field(default=None, repr=False)
    """With ``explain``: what each voxel adds to the log-odds of the predicted class against the
    others, compared with the training mean."""
    identity: Identity | None = field(default=None, repr=False)
    """Whose scan it is, if its header says."""
    picture: Picture | None = field(default=None, repr=False)
    """With ``explain``: ``volume`` with its surroundings, or a refused scan as it was given."""
    findings: tuple[Finding, ...] = field(default=(), repr=False)
    """What reading and checking the scan found. ``message`` has them in words."""

    @property
    def is_unfamiliar(self) -> bool:
        """Whether the model declined the scan as unlike its classes, whatever its probabilities."""
        return self.unlikeness is not None and not self.unlikeness <= 1


def attribution_image(attribution: np.ndarray, card: ModelCard) -> Nifti1Image:
    """Return a prediction's ``attribution`` as an image on the model's grid."""
    settings = card.preprocessing
    return nifti_image(
        attribution,
        settings.grid,
        in_mni=settings.modality == "fdg",
        description="attribution, log-odds per voxel",
    )


class Predictor:
    """Classifies scans with one version of one model. `load_predictor` makes one.

    Attributes
    ----------
    card : ModelCard
        The model's classes, grid, preprocessing and provenance.
    """

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self.card = backend.card

    def predict(
        self,
        scans: Iterable[Scan],
        reading: ReadingOptions | None = None,
        explain: bool = False,
        *,
        keep_volume: bool = False,
    ) -> Iterator[Prediction]:
        """Read, preprocess and classify scans.

        Parameters
        ----------
        scans : path, nibabel image, or an iterable of them
            A path names a scan's file or a DICOM folder.
        reading : ReadingOptions, optional
            What the headers do not state, such as the orientation or the frames to average.
        explain : bool
            Whether to add each scan's ``volume`` and ``attribution``.
        keep_volume : bool
            Whether to add the ``volume`` alone, which costs no time.

        Returns
        -------
        iterator of Prediction
            One per scan, in order. A refused scan does not stop the others.

        Raises
        ------
        RefusalError
            While iterating, if the model cannot be loaded or its server fails.
        """
        scans = [scans] if isinstance(scans, Scan) else list(scans)
        sources = [scan if isinstance(scan, SpatialImage) else Path(scan) for scan in scans]
        settings, stated = self.card.preprocessing, reading or ReadingOptions()
        intakes = ordered_map(lambda source: take_in(source, settings, stated, explain), sources)
        named = zip(map(_name, scans), self._read_while_loading(intakes), strict=True)
        return threaded_map(
            lambda pair: self._answer_scan(*pair, explain, keep_volume), named, IN_FLIGHT
        )

    def predict_volumes(
        self, volumes: Iterable[np.ndarray], explain: bool = False
    ) -> Iterator[Prediction]:
        """Classify arrays that are already on the card's grid.

        Parameters
        ----------
        volumes : iterable of ndarray
            Each is ``[x, y, z]`` in RAS order. A mirrored array cannot be noticed.
        explain : bool
            Whether to add each array's ``volume`` and ``attribution``.

        Returns
        -------
        iterator of Prediction
            One per array, in order.
        """
        self._backend.load()
        return threaded_map(lambda volume: self._answer_volume(volume, explain), volumes, IN_FLIGHT)

    def _read_while_loading(self, intakes: Iterator[Intake]) -> Iterator[Intake]:
        """Yield ``intakes``, the first of which another thread reads while the model loads.

        The caller's own thread does the loading. TensorFlow and Keras import each other, so an
        import in the background would break one that the caller's program began meanwhile.
        """
        early: deque[Intake] = deque()
        loaded = Event()

        def read_ahead() -> None:
            for intake in intakes:
                early.append(intake)
                if loaded.is_set() or len(early) == READ_AHEAD:
                    break

        # The first use of this limit lists the loaded libraries, which can deadlock with an import
        # in another thread. So it comes before the reader starts.
        with one_blas_thread(), closing(cast(Generator, intakes)):
            with ThreadPoolExecutor(1) as pool:
                reader = pool.submit(read_ahead)
                try:
                    self._backend.load()
                finally:
                    loaded.set()
            reader.result()
            while early:
                yield early.popleft()
            yield from intakes

    def _answer_scan(
        self, path: str, intake: Intake, explain: bool, keep_volume: bool
    ) -> Prediction:
        answer = Prediction(path, "refused", "")
        if scan := intake.accepted:
            answer = self._answer_volume(scan.volume, explain)
            answer = replace(answer, registered=scan.registered, voxels_sha256=scan.voxels_sha256)
            if keep_volume and answer.status != "refused":
                answer = replace(answer, volume=scan.volume)
        remarks = [f"{finding.problem} {finding.remedy}".strip() for finding in intake.findings]
        return replace(
            answer,
            path=path,
            message=" ".join([answer.message, *remarks]).strip(),
            quality=intake.quality,
            identity=intake.identity,
            picture=intake.picture,
            findings=intake.findings,
        )

    def _answer_volume(self, volume: np.ndarray, explain: bool) -> Prediction:
        # One scan a request: a guard turns a whole batch down, and batches are no faster on a CPU.
        volume = np.asarray(volume, np.float32)
        # On a server that batches, a wrong shape would fail other callers' requests as well.
        expected = self.card.preprocessing.grid.shape
        if volume.shape != expected:
            message = f"The volume's shape is {volume.shape}, and the model's grid is {expected}."
            return Prediction("", "refused", message)
        try:
            batch = self._backend.run(
                "explain" if explain else "serving_default", {"volume": volume[None]}
            )
        except InvalidInputError as error:
            return Prediction("", "refused", str(error))
        outputs = {name: values[0] for name, values in batch.items()}
        return Prediction(
            path="",
            status=outputs["status"].decode(),
            message=outputs["reason"].decode(),
            predicted=outputs["predicted"].decode(),
            probabilities=dict(
                zip(self.card.classes, outputs["probabilities"].tolist(), strict=True)
            ),
            unlikeness=float(outputs["unlikeness"]),
            projection=outputs.get("projection"),
            volume=volume if explain else None,
            picture=Picture(volume, self.card.preprocessing.grid) if explain else None,
            attribution=outputs.get("attribution"),
        )


def load_predictor(model: str | Path, *, connection: ConnectionOptions | None = None) -> Predictor:
    """Open a model on disk or connect to a served one.

    A folder's card and hashes are checked now. Its graph is loaded by the first prediction.

    Parameters
    ----------
    model : str or Path
        A run, base or version folder, or ``grpc[s]://HOST:PORT/NAME[/VERSION]``.
    connection : ConnectionOptions, optional
        The deadline and TLS files for an address.

    Returns
    -------
    Predictor
        It keeps to the version that was the newest, or the one named.

    Raises
    ------
    RefusalError
        If the model is missing, damaged or of a newer format, or its server is out of reach.
    """
    if is_address(model):
        Address.parse(str(model))
        load_tensorflow()
        from serving.grpc.client import RemoteModel  # Its stubs import all of TensorFlow.

        return Predictor(RemoteModel(str(model), connection or ConnectionOptions()))
    return Predictor(LocalModel(newest_version(Path(model))))


def _name(scan: Scan) -> str:
    if isinstance(scan, SpatialImage):
        return str(scan.get_filename() or "")
    return str(scan)
