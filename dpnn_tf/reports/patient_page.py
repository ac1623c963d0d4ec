"""A page and an attribution map for each scan that a model is asked about."""

import hashlib
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from data_tools.base import output
from data_tools.base.progress import Progress
from data_tools.scan.quality.checks import EXPECTED
from data_tools.scan.reading.files import ATTRIBUTION_SUFFIX
from dpnn_tf.reports.brain_maps import Overlay, Projections, evidence_scale
from dpnn_tf.reports.rendering import write_page
from dpnn_tf.reports.viewer import slice_viewer
from serving.card import ModelCard
from serving.predictor import Prediction, attribution_image

_LONGEST_NAME = 48
"""In characters, of up to four bytes each; a file's name may have 255 bytes."""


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
            title = _title(answer.path) if answer.path else f"image {number}"
            name = re.sub(r"[\W_]+", "-", title)[-_LONGEST_NAME:].strip("-") or "scan"
            name += f"-{_digest(answer, card)}"
            page, nifti = folder / f"{name}.html", folder / f"{name}{ATTRIBUTION_SUFFIX}"
            if answer.attribution is not None and not nifti.exists():
                _save_map(answer.attribution, card, nifti)
            if not page.exists():
                write_page(
                    page,
                    "patient.html",
                    name=title,
                    answer=answer,
                    card=card,
                    simulated=card.simulated,
                    nifti=nifti.name,
                    expected=EXPECTED,
                    maps=_drawn_maps(answer, card),
                )
            pages.append(page)
            yield answer
    progress.say(f"Patient page: {pages[0]}" if len(pages) == 1 else f"Patient pages: {folder}")


def _title(path: str) -> str:
    """A name without a digit, such as ``pet.nii``, leaves it to its folder to say whose it is."""
    file = Path(path)
    stem = re.sub(r"\.(nii|hdr|img|dcm)(\.gz)?$", "", file.name, flags=re.IGNORECASE)
    return stem if re.search(r"\d", stem) else f"{file.parent.name}/{stem}".lstrip("/")


def _digest(answer: Prediction, card: ModelCard) -> str:
    digest = hashlib.sha256(card.model_dump_json().encode())
    digest.update(os.fsencode(f"{answer.path and Path(answer.path).absolute()}\0{answer.message}"))
    if answer.volume is not None:
        digest.update(answer.volume.tobytes())
    return digest.hexdigest()[:10]


def _save_map(attribution: np.ndarray, card: ModelCard, path: Path) -> None:
    with output.atomic(path) as partial:
        attribution_image(attribution, card).to_filename(partial)


def _drawn_maps(answer: Prediction, card: ModelCard) -> dict[str, Any] | None:
    if answer.volume is None or answer.attribution is None or answer.projection is None:
        return None
    settings = card.preprocessing
    overlay = Overlay.of(answer.volume, answer.attribution, settings.grid, settings.modality)
    scale = evidence_scale([overlay])
    typical = {name: packed.unpack() for name, packed in card.typical_projections.items()}
    shown = [answer.projection, *typical.values()]
    projections = Projections.fitted([*typical.values()] or shown, shown)
    return {
        "scale": scale,
        "viewer": slice_viewer(overlay, scale),
        "scan": overlay.strip(None),
        "attribution": overlay.strip(scale),
        "projections": projections,
        "projection": projections.strip(answer.projection),
        "typical": projections.strips(typical),
    }
