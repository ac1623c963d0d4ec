"""dpnn-tf from Python. The command line is a thin layer on these functions.

``config`` is a recipe's name or a YAML file, and ``overrides`` are like ``{"study.seed": 3}``.
What cannot be used raises `RefusalError`, whose ``findings`` name each cause and its remedy.
Heavy libraries are imported only once the arguments have been checked.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from data_tools.base import output
from data_tools.base.findings import RefusalError, refusal
from data_tools.base.progress import SILENT, Progress
from dpnn_tf.config import CONFIG_FILE, Overrides, differences, load_config
from dpnn_tf.methods.table import Plan, check_network
from dpnn_tf.reports.manuscript import MANUSCRIPT_FOLDER
from dpnn_tf.study.recipes import COMPARED_BY_DEFAULT, comparison_plans, config_for
from dpnn_tf.training.cluster import is_assisting_worker, refuse_cluster
from serving.runtime import load_tensorflow

if TYPE_CHECKING:
    import keras

    from data_tools.records.index import PreparedData
    from dpnn_tf.adapting import AdaptedModel
    from dpnn_tf.prediction import Model
    from dpnn_tf.quantification import Quantification
    from dpnn_tf.study.results import Study
    from serving.connection import ConnectionOptions
    from serving.predictor import Scan

__all__ = [
    "RefusalError",
    "adapt",
    "compare",
    "evaluate",
    "evaluate_comparison",
    "load_model",
    "load_network",
    "open_data",
    "prepare",
    "quantify",
    "train",
    "train_fold",
]

PathLike = str | Path


def prepare(
    source: PathLike,
    out: PathLike,
    *,
    unlabelled: PathLike | None = None,
    config: PathLike = "default",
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


def train(
    data: PathLike,
    out: PathLike,
    *,
    config: PathLike | None = None,
    overrides: Overrides = (),
    progress: Progress = SILENT,
) -> Study | None:
    """Cross-validate and export the folds' ensemble. Called again, go on where it was stopped.

    Parameters
    ----------
    data : str or Path
        A folder that `prepare` wrote.
    out : str or Path
        The run's folder.
    config : str or Path, optional
        A recipe or a YAML file; by default, the config that ``data`` was prepared with.
    overrides : mapping or sequence of str, optional
        Changes to the config, like ``{"study.seed": 3}`` or ``["study.seed=3"]``.
    progress : Progress, optional
        Receives messages and progress; by default nothing is shown.

    Returns
    -------
    Study or None
        Its ``metrics``, ``predictions`` and ``folder``. Under ``TF_CONFIG``, the workers other than
        the chief return None.
    """
    plan, out = Plan(config_for(Path(data), config, overrides)), Path(out)
    prepared, assists = open_data(data), is_assisting_worker()
    load_tensorflow()
    from dpnn_tf.study import run

    if assists:
        run.assist(prepared, plan, out, progress)
        return None
    run.run_study(prepared, plan, out, progress)
    return _with_page(out)


def train_fold(
    data: PathLike,
    out: PathLike,
    fold: int,
    *,
    config: PathLike | None = None,
    overrides: Overrides = (),
    progress: Progress = SILENT,
) -> None:
    """Train one fold as a job of its own. `train` then gathers the folds.

    Parameters
    ----------
    fold : int
        Counting from 1.
    data, out, config, overrides, progress
        As for `train`.
    """
    plan = Plan(config_for(Path(data), config, overrides))
    refuse_cluster("train --fold")
    prepared = open_data(data)
    load_tensorflow()
    from dpnn_tf.study.run import run_one_fold

    run_one_fold(prepared, plan, Path(out), fold, progress)


def compare(
    data: PathLike,
    out: PathLike,
    *,
    methods: Sequence[str] = COMPARED_BY_DEFAULT,
    config: PathLike | None = None,
    overrides: Overrides = (),
    progress: Progress = SILENT,
) -> dict[str, Study]:
    """Run several methods on the same folds, each in ``out/<its name>``.

    Parameters
    ----------
    methods : sequence of str, optional
        Recipes, YAML files and baselines. ``default`` stands for ``config``. Differences are from
        the first.
    data, out, config, overrides, progress
        As for `train`. The overrides apply to every method.

    Returns
    -------
    dict of str to Study
        By the method's name.
    """
    plans, out = comparison_plans(Path(data), methods, config, overrides), Path(out)
    refuse_cluster("compare")
    if MANUSCRIPT_FOLDER in map(str.casefold, plans):
        problem = f"{MANUSCRIPT_FOLDER} is the name of the folder of figures and tables."
        raise refusal("--methods", problem, "Rename that config file.")
    prepared, studies = open_data(data), {}
    load_tensorflow()
    from dpnn_tf.study.comparison import COMPARISON_FILE, refuse_another_comparison
    from dpnn_tf.study.description import REPORT_FILE
    from dpnn_tf.study.run import run_study

    with output.locked_folder(out, "compare", [COMPARISON_FILE, REPORT_FILE]):
        refuse_another_comparison(out, prepared.index, next(iter(plans.values())).config.study)
        for name, plan in plans.items():
            run_study(prepared, plan, out / name, progress)
            studies[name] = _with_page(out / name, manuscript=False)
        _report_comparison(out, studies)
    return studies


def load_model(model: PathLike, *, connection: ConnectionOptions | None = None) -> Model:
    """Open a model for prediction.

    Parameters
    ----------
    model : str or Path
        A run folder, an exported model's folder, or ``grpc[s]://HOST:PORT/NAME``.
    connection : serving.connection.ConnectionOptions, optional
        The deadline and the certificates for a served model.

    Returns
    -------
    Model
        With its ``card``, ``predict`` and ``explain``.
    """
    from dpnn_tf.prediction import Model

    return Model(model, connection)


def load_network(run: PathLike, fold: int = 1) -> keras.Model:
    """Load one fold's trained network as a Keras model, to inspect, train further or save.

    Parameters
    ----------
    run : str or Path
        The folder of a `train`, or of one network in a `compare`.
    fold : int, optional
        Counting from 1.

    Returns
    -------
    keras.Model
        Not compiled. It maps prepared volumes ``[batch, x, y, z]`` to the calibrated probabilities
        that the fold gave in predictions.csv. Its parts are the layers ``front_end``,
        ``compression`` and ``classification``.
    """
    load_tensorflow()
    from dpnn_tf.study.fold_network import load_fold_network

    return load_fold_network(Path(run), fold)


def open_data(data: PathLike) -> PreparedData:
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


def evaluate(
    model: PathLike,
    source: PathLike,
    out: PathLike,
    *,
    ids_coincide: bool = False,
    config: PathLike = "default",
    overrides: Overrides = (),
    connection: ConnectionOptions | None = None,
    progress: Progress = SILENT,
) -> Study:
    """Score a model on a labelled outside cohort. The config says only how to read that cohort.

    Given a run folder, this stops if the cohort shares a scan or an ID with the training data.

    Parameters
    ----------
    model : str or Path
        A run folder, an exported model's folder, or ``grpc[s]://HOST:PORT/NAME``.
    source : str or Path
        The cohort, as for `prepare`.
    out : str or Path
        The evaluation's folder.
    ids_coincide : bool, optional
        States that subject IDs and PatientIDs shared with the training data are other people's.
    config : str or Path, optional
        A recipe or a YAML file, of which only ``data`` and ``study.subgroups`` count.
    overrides : mapping or sequence of str, optional
        Changes to the config, like ``{"data.worksheet": "Test"}``.
    connection : ConnectionOptions, optional
        The deadline and the TLS files for a served model.
    progress : Progress, optional
        Receives messages, advice and progress; by default nothing is shown.

    Returns
    -------
    Study
        Its ``metrics``, ``predictions`` and ``folder``.
    """
    settings, out = load_config(config, overrides).data, Path(out)
    from data_tools.cohort import read_cohort
    from data_tools.prepare.pipeline import say_columns
    from dpnn_tf.study.evaluation import evaluate_cohort, with_models_classes

    predictor = load_model(model, connection=connection).predictor
    cohort = read_cohort(Path(source), with_models_classes(settings, predictor.card))
    say_columns(cohort, progress)
    evaluate_cohort(
        predictor,
        cohort,
        Path(model),
        out,
        reading=settings.reading,
        ids_coincide=ids_coincide,
        cuts=load_config(config, overrides).study.subgroups,
        progress=progress,
    )
    for advice in (finding for finding in cohort.findings if finding.severity == "advice"):
        progress.say(f"Advice: {advice}")
    return _with_page(out)


def adapt(
    model: PathLike,
    source: PathLike,
    out: PathLike,
    *,
    config: PathLike = "default",
    overrides: Overrides = (),
    progress: Progress = SILENT,
) -> AdaptedModel:
    """Fit an FDG model to another hospital, from about 30 of that hospital's scans.

    Parameters
    ----------
    model : str or Path
        A run folder or an exported model's folder.
    source : str or Path
        A sheet or a folder of scans from one scanner: labelled, healthy or unlabelled.
    out : str or Path
        The new model's folder.
    config, overrides, progress
        As for `evaluate`.

    Returns
    -------
    AdaptedModel
        Its ``folder``, which is a model wherever one is asked for, its ``card``, and the findings
        about any ``refused`` scans, which were left out.
    """
    settings = load_config(config, overrides).data
    load_tensorflow()
    from dpnn_tf.adapting import adapt_model

    return adapt_model(Path(model), Path(source), Path(out), settings, progress)


def quantify(
    scans: Scan | Iterable[Scan],
    out: PathLike,
    *,
    controls: PathLike | None = None,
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


def evaluate_comparison(
    comparison: PathLike, source: PathLike, out: PathLike, **options: Any
) -> dict[str, Study]:
    """Score each exported method of a comparison on one outside cohort, and test the differences.

    Parameters
    ----------
    comparison : str or Path
        The folder of a `compare`. Its methods without a model are passed over.
    source, out, **options
        As for `evaluate`. Each method's evaluation is in ``out/<its name>``.

    Returns
    -------
    dict of str to Study
        By the method's name.
    """
    from dpnn_tf.study.comparison import COMPARISON_FILE, exported_methods
    from dpnn_tf.study.description import REPORT_FILE

    trained, out, studies = Path(comparison), Path(out), {}
    methods = exported_methods(trained, options.get("progress", SILENT))
    with output.locked_folder(out, "evaluate COMPARISON", [COMPARISON_FILE, REPORT_FILE]):
        for name in methods:
            studies[name] = evaluate(trained / name, source, out / name, **options)
        _report_comparison(out, studies)
    return studies


def _with_page(folder: Path, *, manuscript: bool = True) -> Study:
    from dpnn_tf.reports.manuscript.folder import write_manuscript
    from dpnn_tf.reports.study_page import write_study_page
    from dpnn_tf.reports.study_report import StudyReport

    report = StudyReport.open(folder)
    write_study_page(report)
    if manuscript:
        write_manuscript(report)
    return report.study


def _report_comparison(folder: Path, studies: dict[str, Study]) -> None:
    from dpnn_tf.study.comparison import COMPARISON_FILE, compare_studies

    classes = next(iter(studies.values())).description.classes
    compare_studies(folder, list(studies), classes).write(folder / COMPARISON_FILE)
    _with_page(folder)
