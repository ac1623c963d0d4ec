"""The command that moves a model to another hospital."""

from typing import Annotated

from typer import Argument, Exit

from dpnn_tf.cli.options import ConfigName, Out, Overrides, Source
from dpnn_tf.cli.screen import Screen, show_findings, suggest


def adapt(
    model: Annotated[str, Argument(metavar="MODEL", help="A run folder or a model folder.")],
    source: Source,
    out: Out,
    config: ConfigName = None,
    overrides: Overrides = None,
) -> None:
    """Fit a model to another hospital from about 30 of its scans, labelled, healthy or not."""
    from dpnn_tf import api

    adapted = api.adapt(
        model, source, out, config=config or "default", overrides=overrides or (), progress=Screen()
    )
    show_findings(adapted.refused)
    if made := adapted.card.adaptation:
        print(
            f"Adapted with the scans of {made.people} people ({made.labelled} labelled, "
            f"{made.healthy} as controls): {adapted.folder}"
        )
    suggest("Check it on other, labelled scans", "dpnn", "evaluate", out, "SHEET", "--out", "DIR")
    suggest("Next", "dpnn", "predict", out, "SCAN")
    raise Exit(1 if adapted.refused else 0)
