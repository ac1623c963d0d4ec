"""From scans to answers, by a model on disk or behind a gRPC address."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, Protocol

import numpy as np
from nibabel import Nifti1Image
from nibabel.spatialimages import SpatialImage

from data_tools.base.findings import RefusalError
from data_tools.base.parallel import threaded_map
from data_tools.scan.preprocess import Preprocessed, preprocess_all
from data_tools.scan.reading.identity import Identity
from data_tools.scan.volume import nifti_image
from data_tools.settings import ReadingOptions
from serving.card import ModelCard
from serving.connection import ConnectionOptions, is_address
from serving.export.versions import newest_version
from serving.local import InvalidInputError, Session, Tensors

IN_FLIGHT = 4
"""Scans being answered at once, while the next ones are read. Their threads mostly wait."""

Scan = str | Path | SpatialImage


@dataclass(frozen=True)
class Prediction:
    """The answer for one scan. A refused scan has only a path, a status and a message."""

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


def attribution_image(attribution: np.ndarray, card: ModelCard) -> Nifti1Image:
    """A prediction's ``attribution`` as an image on the model's grid."""
    settings = card.preprocessing
    return nifti_image(
        attribution,
        settings.grid,
        in_mni=settings.modality == "fdg",
        description="attribution, log-odds per voxel",
    )


class Backend(Protocol):
    card: ModelCard

    def run(self, signature: str, inputs: Mapping[str, np.ndarray]) -> Tensors: ...


class Predictor:
    """Answers with one version of one model for as long as it lives."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self.card = backend.card

    def predict(
        self, scans: Iterable[Scan], reading: ReadingOptions | None = None, explain: bool = False
    ) -> Iterator[Prediction]:
        """One prediction per scan, in order. A refused scan does not stop the others."""
        scans = [scans] if isinstance(scans, Scan) else list(scans)
        outcomes = preprocess_all(
            [scan if isinstance(scan, SpatialImage) else Path(scan) for scan in scans],
            self.card.preprocessing,
            reading or ReadingOptions(),
        )
        return threaded_map(
            lambda pair: self._answer_scan(pair[0], pair[1], explain),
            zip(map(_name, scans), outcomes, strict=True),
            IN_FLIGHT,
        )

    def predict_volumes(
        self, volumes: Iterable[np.ndarray], explain: bool = False
    ) -> Iterator[Prediction]:
        """The same for ``[x, y, z]`` arrays that are already on the card's grid, in RAS order."""
        return threaded_map(lambda volume: self._answer_volume(volume, explain), volumes, IN_FLIGHT)

    def _answer_scan(
        self, path: str, scan: Preprocessed | RefusalError, explain: bool
    ) -> Prediction:
        remarks = [f"{finding.problem} {finding.remedy}".strip() for finding in scan.findings]
        if isinstance(scan, RefusalError):
            return Prediction(path, "refused", " ".join(remarks))
        answer = self._answer_volume(scan.volume, explain)
        return replace(
            answer,
            path=path,
            message=" ".join([answer.message, *remarks]).strip(),
            quality=scan.quality,
            registered=scan.registered,
            voxels_sha256=scan.voxels_sha256,
            identity=scan.identity,
        )

    def _answer_volume(self, volume: np.ndarray, explain: bool) -> Prediction:
        # One scan a request: a guard turns a whole batch down, and batches are no faster on a CPU.
        volume = np.asarray(volume, np.float32)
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
            projection=outputs["projection"],
            volume=volume if explain else None,
            attribution=outputs.get("attribution"),
        )


def load_predictor(model: str | Path, *, connection: ConnectionOptions | None = None) -> Predictor:
    """``model`` is a run, base or version folder, or ``grpc[s]://HOST:PORT/NAME``."""
    if is_address(model):
        from serving.grpc.client import RemoteModel  # its stubs import all of TensorFlow

        return Predictor(RemoteModel(str(model), connection or ConnectionOptions()))
    return Predictor(Session(newest_version(Path(model))))


def _name(scan: Scan) -> str:
    return str(scan.get_filename() or "") if isinstance(scan, SpatialImage) else str(scan)
