"""A trained model as a notebook sees it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import nibabel as nib
import pandas as pd

from data_tools.base.findings import refusal
from data_tools.base.progress import SILENT, Progress
from data_tools.scan.reading.files import find_scans
from data_tools.scan.volume import nifti_image
from data_tools.settings import ReadingOptions
from dpnn_tf.study.predictions import probability_columns
from serving.advice import adaptation_advice
from serving.connection import ConnectionOptions
from serving.predictor import Prediction, Scan, attribution_image, load_predictor


@dataclass(frozen=True)
class Explanation:
    """One scan's answer, with the images that show where it came from."""

    prediction: Prediction
    scan: nib.Nifti1Image
    """As the model saw it: on its grid, with the intensity scaled."""
    attribution: nib.Nifti1Image
    """What each voxel adds to the log-odds of the predicted class against the others, compared
    with the training mean."""


class Model:
    """A trained model, on disk or served. `dpnn_tf.api.load_model` makes one.

    Attributes
    ----------
    card : ModelCard
        The model's classes, grid, preprocessing and provenance.
    predictor : Predictor
        Gives each answer as an object, where `predict` gives a table.
    """

    def __init__(self, model: str | Path, connection: ConnectionOptions | None = None) -> None:
        self.predictor = load_predictor(model, connection=connection)
        self.card = self.predictor.card

    def predict(
        self,
        scans: Scan | Iterable[Scan],
        *,
        reading: ReadingOptions | None = None,
        report: str | Path | None = None,
        progress: Progress = SILENT,
    ) -> pd.DataFrame:
        """Classify scans. A refused scan does not stop the others.

        Parameters
        ----------
        scans : path, nibabel image, or an iterable of them
            A folder stands for the scans in it.
        reading : ReadingOptions, optional
            What the headers do not state, such as the orientation or the frames to average.
        report : str or Path, optional
            A folder in which each scan gets a page and an attribution map.
        progress : Progress, optional
            Receives the progress and the pages' place.

        Returns
        -------
        DataFrame
            One row per scan, in order: ``path, status, predicted, p_<class>..., message``.
        """
        listed = list(_expand_folders([scans] if isinstance(scans, Scan) else scans))
        answers = self.predictor.predict(listed, reading, explain=report is not None)
        if report is not None:
            from dpnn_tf.reports.patient_page import with_patient_pages

            answers = with_patient_pages(answers, self.card, Path(report), progress)
        columns = probability_columns(self.card.classes)
        rows = []
        with progress.task("Predicting", len(listed)) as advance:
            for answer in answers:
                rows.append(_row(answer, columns))
                advance(1)
        messages = [str(row["message"]) for row in rows if row["status"] != "refused"]
        if advice := adaptation_advice(self.card, messages):
            progress.say(f"Advice: {advice}")
        return pd.DataFrame(rows, columns=["path", "status", "predicted", *columns, "message"])

    def explain(self, scan: Scan, *, reading: ReadingOptions | None = None) -> Explanation:
        """Classify one scan and map the evidence for the answer.

        Parameters
        ----------
        scan : path or nibabel image
            A path names a scan's file or a DICOM folder.
        reading : ReadingOptions, optional
            What the header does not state, such as the orientation or the frames to average.

        Returns
        -------
        Explanation
            The prediction, the scan as the model saw it, and the attribution map.

        Raises
        ------
        RefusalError
            If the scan is refused.
        """
        (answer,) = self.predictor.predict([scan], reading, explain=True)
        if answer.volume is None or answer.attribution is None:
            raise refusal(answer.path or "the image", answer.message, "")
        settings = self.card.preprocessing
        seen = nifti_image(
            answer.volume, settings.grid, in_mni=settings.modality == "fdg", description="scan"
        )
        return Explanation(answer, seen, attribution_image(answer.attribution, self.card))


def _row(answer: Prediction, probability_names: list[str]) -> dict[str, object]:
    row: dict[str, object] = {
        "path": answer.path,
        "status": answer.status,
        "predicted": answer.predicted or "",
        "message": answer.message,
    }
    if answer.probabilities:
        row.update(zip(probability_names, answer.probabilities.values(), strict=True))
    return row


def _expand_folders(scans: Iterable[Scan]) -> Iterator[Scan]:
    """Replace each folder by its scans. One without scans stays, to be refused in its turn."""
    for scan in scans:
        found = []
        if isinstance(scan, str | Path) and Path(scan).is_dir():
            found = find_scans(Path(scan))
        if found:
            yield from found
        else:
            yield scan
