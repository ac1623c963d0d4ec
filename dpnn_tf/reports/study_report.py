"""What the study page and manuscript/ both show, read and drawn once."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

from data_tools.base.archives import Arrays
from dpnn_tf.reports import charts
from dpnn_tf.reports.brain_maps import Overlay, Projections, evidence_scale
from dpnn_tf.reports.colours import Scale
from dpnn_tf.reports.drawing import Chart
from dpnn_tf.reports.methods_text import methods_text, read_history
from dpnn_tf.reports.strips import Strip
from dpnn_tf.study.comparison import (
    COMPARISON_FILE,
    Comparison,
    open_comparison,
    paired_predictions,
)
from dpnn_tf.study.description import StudyDescription
from dpnn_tf.study.maps import StudyMaps
from dpnn_tf.study.results import Study


@dataclass(frozen=True)
class StudyReport:
    """One study, or a comparison with all its methods in the tables and the first in detail."""

    folder: Path
    studies: Mapping[str, Study]
    """By method."""
    comparison: Comparison | None = None

    @classmethod
    def open(cls, folder: Path) -> Self:
        if (folder / COMPARISON_FILE).exists():
            comparison = open_comparison(folder)
            studies = {name: Study.open(folder / name) for name in comparison.methods}
            return cls(folder, studies, comparison)
        study = Study.open(folder)
        return cls(folder, {study.description.method: study})

    @property
    def study(self) -> Study:
        """The one that is shown in detail."""
        return next(iter(self.studies.values()))

    @cached_property
    def maps(self) -> StudyMaps:
        return StudyMaps.load(self.study.folder)

    @cached_property
    def methods(self) -> list[tuple[str, str]]:
        return methods_text(self.studies)

    @cached_property
    def curves(self) -> list[Chart]:
        """The ROC and calibration curves, where there are people enough."""
        drawn = [charts.roc_chart(self.study), charts.calibration_chart(self.study)]
        return [chart for chart in drawn if chart]

    @cached_property
    def overlaid(self) -> list[Chart]:
        """Each class's ROC curves under every method."""
        if not self.comparison:
            return []
        tables = paired_predictions(self.folder, self.comparison.methods)
        by_method = dict(zip(self.studies, tables, strict=True))
        return charts.overlaid_roc_charts(by_method, self.study.description.classes)

    @cached_property
    def learning(self) -> list[Chart]:
        return charts.learning_charts(read_history(self.study))


@dataclass(frozen=True)
class ClassPictures:
    """Each class's projections and attribution, on scales that the classes share."""

    projections: Projections | None
    """None for a method that does not project."""
    typical: dict[str, Strip]
    scale: Scale
    attribution: dict[str, Strip]
    attribution_note: str
    """Says what the attribution is of."""

    @classmethod
    def of(cls, means: Mapping[str, Arrays], description: StudyDescription) -> Self:
        typical = {name: of["projection"] for name, of in means.items() if "projection" in of}
        projections, projected = None, {}
        if typical:
            projections = Projections.fitted([*typical.values()], [*typical.values()])
            projected = projections.strips(typical)
        overlays = {
            name: overlay_of(arrays, description)
            for name, arrays in means.items()
            if "attribution" in arrays
        }
        scale = evidence_scale([*overlays.values()])
        strips = {name: overlay.strip(scale) for name, overlay in overlays.items()}
        if all("nonzero" in arrays for arrays in means.values()):
            subject = "The attribution of the mean of each class's correctly classified scans"
        else:  # Format 1 explained every scan.
            subject = "The mean attribution of each class's correctly classified scans"
        return cls(projections, projected, scale, strips, f"{subject}, on the class's mean scan.")


def overlay_of(arrays: Arrays, description: StudyDescription) -> Overlay:
    """Lay a saved attribution over its scan."""
    grid, modality = description.grid, description.modality
    return Overlay.of(arrays["volume"], arrays["attribution"], grid, modality)
