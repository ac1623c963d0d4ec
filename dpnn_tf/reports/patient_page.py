"""One page per scan."""

from collections.abc import Iterator
from pathlib import Path

from data_tools import output
from data_tools.progress import Progress
from dpnn_tf.reports.rendering import render
from serving.card import ModelCard
from serving.predictor import Prediction


def with_patient_pages(
    answers: Iterator[Prediction], card: ModelCard, folder: Path, progress: Progress
) -> Iterator[Prediction]:
    with output.claim(folder, "predict", []):
        for answer in answers:
            page = folder / f"scan-{len(list(folder.glob('scan-*.html'))) + 1}.html"
            lines = [answer.status, answer.probabilities, answer.message, card.intended_use]
            output.write_text(page, render("base.html", title=answer.path, lines=lines))
            yield answer
    progress.say(f"Patient pages: {folder}")
