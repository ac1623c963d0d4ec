"""A page and an attribution map for each scan that a model is asked about."""

import hashlib
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from data_tools.base import output
from data_tools.base.progress import Progress
from data_tools.scan.quality.checks import EXPECTED
from data_tools.scan.reading.files import ATTRIBUTION_SUFFIX, name_to_show
from dpnn_tf.reports.brain_maps import Overlay, Projections, evidence_scale
from dpnn_tf.reports.colours import Scale
from dpnn_tf.reports.file_names import file_stem
from dpnn_tf.reports.patient_regions import against_controls, beside_groups
from dpnn_tf.reports.rendering import write_page
from dpnn_tf.reports.strips import Strip
from dpnn_tf.reports.viewer import viewer_data
from serving.card import ModelCard
from serving.predictor import Prediction, attribution_image


@dataclass(frozen=True)
class _Slices:
    viewer: dict[str, object]
    scan: Strip
    scale: Scale | None = None
    evidence: Strip | None = None


@dataclass(frozen=True)
class _ProjectionRows:
    drawing: Projections
    own: Strip
    typical: dict[str, Strip]


def with_patient_pages(
    answers: Iterator[Prediction], card: ModelCard, folder: Path, progress: Progress
) -> Iterator[Prediction]:
    """Pass on the answers, which were made with ``explain``, each once its files are written.

    A file's name ends in a digest of the scan's path, its voxels and the model. So no file is ever
    replaced: a name that is taken already holds this very answer.
    """
    pages = []
    with output.locked_folder(folder, "predict", []):
        for number, answer in enumerate(answers, start=1):
            name = name_to_show(Path(answer.path)) or f"image {number}"
            stem = f"{file_stem(name)}-{_digest(answer, card)}"
            page, nifti = folder / f"{stem}.html", folder / f"{stem}{ATTRIBUTION_SUFFIX}"
            if answer.attribution is not None and not nifti.exists():
                with output.atomic(nifti) as partial:
                    attribution_image(answer.attribution, card).to_filename(partial)
            if not page.exists():
                write_patient_page(page, answer, card, title_of(answer) or name, nifti.name)
            pages.append(page)
            yield answer
    progress.say(f"Patient page: {pages[0]}" if len(pages) == 1 else f"Patient pages: {folder}")


def write_patient_page(
    path: Path, answer: Prediction, card: ModelCard, title: str, map_name: str = ""
) -> None:
    """Write the page of an answer that was made with ``explain``.

    A scan that the model does not recognise gets no class, probability or evidence for a class.
    ``map_name`` is the attribution's file, if one lies beside the page.
    """
    shows_classes = answer.status != "refused" and not answer.is_unfamiliar
    values: dict[str, object] = dict.fromkeys(("against_controls", "beside_groups", "projections"))
    if answer.volume is not None:
        values["against_controls"] = against_controls(answer.volume, card)
        if shows_classes:
            values["beside_groups"] = beside_groups(answer.volume, card)
    if shows_classes and answer.projection is not None:
        values["projections"] = _projection_rows(answer.projection, card)
    write_page(
        path,
        "patient.html",
        title=title,
        answer=answer,
        card=card,
        simulated=card.simulated,
        shows_classes=shows_classes,
        slices=_slices(answer, card, shows_classes),
        map_name=map_name,
        expected=EXPECTED,
        **values,
    )


def title_of(answer: Prediction) -> str:
    """Return the patient's name, else the ID, else what the path calls the scan."""
    identity = answer.identity
    if identity and (identity.patient_name or identity.patient_id):
        return identity.patient_name or identity.patient_id
    return name_to_show(Path(answer.path))


def _digest(answer: Prediction, card: ModelCard) -> str:
    where = Path(answer.path).absolute() if answer.path else ""
    digest = hashlib.sha256(card.model_dump_json().encode())
    digest.update(os.fsencode(f"{where}\0{answer.message}\0{answer.identity}"))
    if answer.picture is not None:
        digest.update(answer.picture.voxels.tobytes())
    return digest.hexdigest()[:10]


def _slices(answer: Prediction, card: ModelCard, with_evidence: bool) -> _Slices | None:
    if answer.picture is None:
        return None
    voxels, grid = answer.picture.voxels, answer.picture.grid
    # A refused scan is in no known space, so FDG's levels mean nothing in it.
    modality = "generic" if answer.status == "refused" else card.preprocessing.modality
    if answer.attribution is None or not with_evidence:
        overlay = Overlay.of(voxels, np.zeros_like(voxels), grid, modality)
        return _Slices(viewer_data(overlay, None), overlay.strip(None))
    overlay = Overlay.of(voxels, answer.attribution, grid, modality)
    scale = evidence_scale([overlay])
    return _Slices(viewer_data(overlay, scale), overlay.strip(None), scale, overlay.strip(scale))


def _projection_rows(projection: np.ndarray, card: ModelCard) -> _ProjectionRows:
    typical = {name: packed.unpack() for name, packed in card.typical_projections.items()}
    shown = [projection, *typical.values()]
    drawing = Projections.fitted(list(typical.values()) or shown, shown)
    return _ProjectionRows(drawing, drawing.strip(projection), drawing.strips(typical))
