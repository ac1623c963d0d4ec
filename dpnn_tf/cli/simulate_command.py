"""The command that makes a cohort."""

import re
from pathlib import Path
from typing import Annotated

from typer import BadParameter, Option

from dpnn_tf.cli.options import Out
from dpnn_tf.cli.screen import Screen, suggest, tell


def simulate(
    out: Out,
    counts: Annotated[
        str, Option(help="Scans per diagnosis: PD, MSA, PSP, HC (healthy), AD, FTD or CBD.")
    ] = "PD=136,MSA=91,PSP=30",
    unlabelled: Annotated[int, Option(min=0, help="Scans of other diseases.")] = 0,
    seed: Annotated[int, Option(min=0, help="The same seed and counts give the same people.")] = 0,
    template: Annotated[
        Path | None,
        Option(metavar="FILE", help="A real FDG image to draw the people on, as one centre."),
    ] = None,
) -> None:
    """Write a simulated FDG-PET cohort. It says nothing about patients."""
    pairs = [re.fullmatch(r"\s*(\w+)\s*=\s*([0-9]{1,6})\s*", pair) for pair in counts.split(",")]
    parsed = {pair[1].upper(): int(pair[2]) for pair in pairs if pair}
    if len(parsed) != len(pairs):
        raise BadParameter("name each diagnosis once, as in PD=40,MSA=30", param_hint="--counts")
    from data_tools import simulator

    sheet = simulator.simulate(out, parsed, unlabelled, seed, template=template, progress=Screen())
    tell(f"Wrote {sum(parsed.values())} labelled and {unlabelled} unlabelled simulated scans.")
    pool = ["--unlabelled", out / "unlabelled"] if unlabelled else []
    suggest("Next", "dpnn", "prepare", sheet, *pool, "--out", "DATA")
