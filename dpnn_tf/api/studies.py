"""Training, comparing and evaluating, each of which ends in a study's page."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from data_tools.base import output
from data_tools.base.findings import refusal
from data_tools.base.progress import SILENT, Progress
from dpnn_tf.api.cohorts import open_data
from dpnn_tf.api.models import load_model
from dpnn_tf.config import Overrides, load_config
from dpnn_tf.methods.table import Plan
from dpnn_tf.reports.manuscript import MANUSCRIPT_FOLDER
from dpnn_tf.study.recipes import COMPARED_BY_DEFAULT, comparison_plans, config_for
from dpnn_tf.training.cluster import is_assisting_worker, refuse_cluster
from serving.runtime import load_tensorflow

if TYPE_CHECKING:
    from dpnn_tf.study.results import Study
    from serving.connection import ConnectionOptions


def train(
    data: str | Path,
    out: str | Path,
    *,
    config: str | Path | None = None,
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
    data: str | Path,
    out: str | Path,
    fold: int,
    *,
    config: str | Path | None = None,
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
    data: str | Path,
    out: str | Path,
    *,
    methods: Sequence[str] = COMPARED_BY_DEFAULT,
    config: str | Path | None = None,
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


def evaluate(
    model: str | Path,
    source: str | Path,
    out: str | Path,
    *,
    ids_coincide: bool = False,
    config: str | Path = "default",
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
    settings, out = load_config(config, overrides), Path(out)
    from data_tools.cohort import read_cohort
    from data_tools.prepare.pipeline import say_columns
    from dpnn_tf.study.evaluation import evaluate_cohort, with_models_classes

    predictor = load_model(model, connection=connection).predictor
    cohort = read_cohort(Path(source), with_models_classes(settings.data, predictor.card))
    say_columns(cohort, progress)
    evaluate_cohort(
        predictor,
        cohort,
        Path(model),
        out,
        reading=settings.data.reading,
        ids_coincide=ids_coincide,
        cuts=settings.study.subgroups,
        progress=progress,
    )
    for advice in (finding for finding in cohort.findings if finding.severity == "advice"):
        progress.say(f"Advice: {advice}")
    return _with_page(out)


def evaluate_comparison(
    comparison: str | Path, source: str | Path, out: str | Path, **options: Any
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
