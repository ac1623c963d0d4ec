"""A trained model as a notebook sees it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import nibabel as nib
import pandas as pd

from data_tools.base.findings import refusal
from data_tools.base.progress import SILENT, Progress
from data_tools.cohort import find_scans
from data_tools.scan.volume import nifti_image
from data_tools.settings import ReadingOptions
from dpnn_tf.study.predictions import probability_columns
from serving.connection import ConnectionOptions
from serving.predictor import Prediction, Scan, attribution_image, load_predictor


@dataclass(frozen=True)
class Explanation:
    prediction: Prediction
    scan: nib.Nifti1Image
    """As the model saw it: on its grid, with the intensity scaled."""
    attribution: nib.Nifti1Image
    """What each voxel adds to the log-odds of the predicted class against the others, compared
    with the training mean."""


class Model:
    """Scans are paths or nibabel images. ``reading`` states what their headers do not."""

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
        """One row per scan, in order: ``path, status, predicted, p_<class>..., message``.

        A folder stands for the scans in it. With ``report``, each scan also gets a page there.
        """
        listed = list(_expand([scans] if isinstance(scans, Scan) else scans))
        answers = self.predictor.predict(listed, reading, explain=report is not None)
        if report is not None:
            from dpnn_tf.reports.patient_page import with_patient_pages

            answers = with_patient_pages(answers, self.card, Path(report), progress)
        columns, rows = probability_columns(self.card.classes), []
        with progress.task("Predicting", len(listed)) as advance:
            for answer in answers:
                rows.append(
                    {name: getattr(answer, name) for name in ("path", "status", "message")}
                    | {"predicted": answer.predicted or ""}
                    | dict(zip(columns, answer.probabilities.values(), strict=False))
                )
                advance(1)
        return pd.DataFrame(rows, columns=["path", "status", "predicted", *columns, "message"])

    def explain(self, scan: Scan, *, reading: ReadingOptions | None = None) -> Explanation:
        """One scan's prediction and attribution map. A refused scan raises `RefusalError`."""
        (answer,) = self.predictor.predict([scan], reading, explain=True)
        if answer.volume is None or answer.attribution is None:
            raise refusal(answer.path or "the image", answer.message, "")
        settings = self.card.preprocessing
        seen = nifti_image(
            answer.volume, settings.grid, in_mni=settings.modality == "fdg", description="scan"
        )
        return Explanation(answer, seen, attribution_image(answer.attribution, self.card))


def _expand(scans: Iterable[Scan]) -> Iterator[Scan]:
    """A folder without scans stays in the list, to be refused in its turn."""
    for scan in scans:
        if (
            isinstance(scan, str | Path)
            and Path(scan).is_dir()
            and (found := find_scans(Path(scan)))
        ):
            yield from found
        else:
            yield scan
