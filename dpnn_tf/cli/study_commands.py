"""Commands that train models and judge them."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from dpnn_tf.cli import options
from dpnn_tf.cli.options import ConfigName, Data, ModelName, Out, Overrides, Source
from dpnn_tf.cli.screen import Screen, suggest, tell
from dpnn_tf.cli.summaries import show_comparison, show_study
from dpnn_tf.cli.tuning import collect_garbage_rarely
from serving.connection import ConnectionOptions
from serving.tuning import tune_process_for_prediction


def train(
    data: Data,
    out: Out,
    config: ConfigName = None,
    overrides: Overrides = None,
    fold: Annotated[
        int | None, Option(min=1, help="Train only this fold; run again without it to gather.")
    ] = None,
) -> None:
    """Cross-validate a network and export the folds' ensemble. Run it again to resume."""
    from dpnn_tf import api

    collect_garbage_rarely()
    if fold:
        api.train_fold(data, out, fold, config=config, overrides=overrides or (), progress=Screen())
        tell(f"Fold {fold} is done. When all are, run the same command without --fold.")
    elif study := api.train(data, out, config=config, overrides=overrides or (), progress=Screen()):
        show_study(study)
        suggest("Learning curves", "tensorboard", "--logdir", out / "tensorboard")
        if (out / "model").exists():
            suggest("Next", "dpnn", "predict", out, "SCAN")


def compare(
    data: Data,
    out: Out,
    methods: Annotated[
        str | None,
        Option(
            help="Recipes, YAML files or baselines, with commas between. "
            "[default: default, ssm-pca, regions (FDG only), tensor-svm, paper, paper-weighted, "
            "bl1, bl2, resnet3d]"
        ),
    ] = None,
    config: ConfigName = None,
    overrides: Overrides = None,
) -> None:
    """Run several methods on the same folds. Run it again to resume."""
    from dpnn_tf import api
    from dpnn_tf.study.recipes import COMPARED_BY_DEFAULT

    collect_garbage_rarely()
    studies = api.compare(
        data,
        out,
        methods=methods or COMPARED_BY_DEFAULT,
        config=config,
        overrides=overrides or (),
        progress=Screen(),
    )
    show_comparison(out, studies)


def evaluate(
    model: ModelName,
    source: Source,
    out: Out,
    ids_coincide: Annotated[
        bool, Option("--ids-coincide", help="IDs shared with the training data are other people's.")
    ] = False,
    config: ConfigName = None,
    overrides: Overrides = None,
    deadline: options.Deadline = ConnectionOptions.deadline_s,
    ca_file: options.CaFile = None,
    certificate_file: options.CertificateFile = None,
    key_file: options.KeyFile = None,
) -> None:
    """Score a trained model, or every model of a comparison, on a labelled outside cohort."""
    from dpnn_tf import api
    from dpnn_tf.study.comparison import COMPARISON_FILE

    tune_process_for_prediction()
    given: dict[str, Any] = {
        "ids_coincide": ids_coincide,
        "config": config or "default",
        "overrides": overrides or (),
        "connection": ConnectionOptions(deadline, ca_file, certificate_file, key_file),
        "progress": Screen(),
    }
    if (Path(model) / COMPARISON_FILE).is_file():
        studies = api.evaluate_comparison(model, source, out, **given)
        show_comparison(out, studies)
    else:
        studies = {model: api.evaluate(model, source, out, **given)}
        show_study(studies[model])
    refused = [
        f"Refused: {row.path or row.subject}: {row.message}"
        for study in studies.values()
        for row in study.predictions.itertuples()
        if row.status == "refused"
    ]
    for message in dict.fromkeys(refused):
        tell(message)
    raise Exit(1 if refused else 0)


def report(
    folder: Annotated[Path, Argument(help="What prepare, train, compare or evaluate wrote.")],
    anonymous: Annotated[
        bool, Option("--anonymous", help="Draw a second study page without IDs and paths.")
    ] = False,
) -> None:
    """Draw a folder's page, and a study's manuscript folder, again from its saved files."""
    from dpnn_tf.reports.redraw import redraw

    print(redraw(folder, anonymous))
