"""Preparing a cohort, opening it, and measuring scans without a model."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from data_tools.base import output
from data_tools.base.findings import RefusalError
from data_tools.base.progress import SILENT, Progress
from dpnn_tf.config import CONFIG_FILE, Overrides, differences, load_config
from dpnn_tf.methods.table import check_network

if TYPE_CHECKING:
    from data_tools.records.index import PreparedData
    from dpnn_tf.quantification import Quantification
    from serving.predictor import Scan


def prepare(
    source: str | Path,
    out: str | Path,
    *,
    unlabelled: str | Path | None = None,
    config: str | Path = "default",
    overrides: Overrides = (),
    progress: Progress = SILENT,
) -> PreparedData:
    """Check a sheet or folder of scans, and write TFRecords, qc.csv and cohort.html in ``out``.

    Parameters
    ----------
    source : str or Path
        A sheet, a folder with a subfolder for each class, or a BIDS folder.
    out : str or Path
        The prepared folder. What an earlier call made there of the same scans is reused.
    unlabelled : str or Path, optional
        A folder or sheet of scans for pretraining.
    config : str or Path, optional
        A recipe or a YAML file. Later commands default to it.
    overrides : mapping or sequence of str, optional
        Changes to the config, like ``{"data.voxel_mm": 4}`` or ``["data.voxel_mm=4"]``.
    progress : Progress, optional
        Receives messages, advice and progress; by default nothing is shown.

    Returns
    -------
    PreparedData
        Its ``index`` lists the scans, and ``read`` and ``dataset`` give their volumes.
    """
    settings, out = load_config(config, overrides), Path(out)
    check_network(settings)
    from data_tools.prepare import pipeline as preparation
    from data_tools.records.index import INDEX_FILE, Index
    from dpnn_tf.reports.cohort_page import COHORT_PAGE, write_cohort_page

    Index.refuse_if_newer(out / INDEX_FILE)
    names = [*preparation.OUTPUT_NAMES, CONFIG_FILE, COHORT_PAGE]
    with output.locked_folder(out, "prepare", names):
        if (out / CONFIG_FILE).exists() and (
            changed := differences(load_config(out / CONFIG_FILE).data, settings.data)
        ):
            progress.say(f"The last run here had other data settings: {', '.join(changed)}.")
        if not (out / INDEX_FILE).exists():
            output.write_text(out / CONFIG_FILE, settings.to_yaml())
        result = preparation.prepare(
            Path(source),
            out,
            settings.data,
            unlabelled=Path(unlabelled) if unlabelled else None,
            folds=settings.study.folds,
            companions={CONFIG_FILE: settings.to_yaml()},
            progress=progress,
        )
        try:
            if result.reviewed:
                progress.say(f"Cohort page: {write_cohort_page(out)}")
        except OSError:
            if result.data:  # Otherwise the findings already say why nothing can be written.
                raise
    if result.data is None:
        raise RefusalError(*result.findings)
    for advice in result.findings:
        progress.say(f"Advice: {advice}")
    return result.data


def open_data(data: str | Path) -> PreparedData:
    """Open a folder that `prepare` wrote.

    Parameters
    ----------
    data : str or Path

    Returns
    -------
    PreparedData
        With its ``index``, and ``dataset()`` for Keras.
    """
    from data_tools.records.index import PreparedData

    return PreparedData.open(Path(data))


def quantify(
    scans: Scan | Iterable[Scan],
    out: str | Path,
    *,
    controls: str | Path | None = None,
    **options: Any,
) -> Quantification:
    """Measure FDG scans by region, and compare them with any healthy controls. It needs no model.

    Parameters
    ----------
    scans : path, nibabel image, or an iterable of them
        A folder or a sheet stands for the scans in it.
    out : str or Path
        The folder for regions.csv, the images and the pages.
    controls : str or Path, optional
        A sheet or a folder of healthy people's scans.
    **options
        ``reference``, ``age``, ``pages``, ``reading``, ``overrides`` and ``progress``, as for
        `dpnn_tf.quantification.quantify`.

    Returns
    -------
    Quantification
    """
    from dpnn_tf import quantification

    return quantification.quantify(scans, out, controls=controls, **options)
