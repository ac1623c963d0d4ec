"""The command that prepares a cohort."""

from collections import Counter
from pathlib import Path
from typing import Annotated

from typer import Option

from dpnn_tf.cli.options import ConfigName, Out, Overrides, Source
from dpnn_tf.cli.screen import Screen, suggest
from dpnn_tf.wording import counted


def prepare(
    source: Source,
    out: Out,
    unlabelled: Annotated[
        Path | None, Option(metavar="SOURCE", help="Scans for pretraining: a folder or a sheet.")
    ] = None,
    config: ConfigName = None,
    overrides: Overrides = None,
) -> None:
    """Check a cohort's scans and write them as TFRecords."""
    from dpnn_tf import api

    index = api.prepare(
        source,
        out,
        unlabelled=unlabelled,
        config=config or "default",
        overrides=overrides or (),
        progress=Screen(),
    ).index
    counts = ", ".join(f"{name} {count}" for name, count in index.counts.items())
    grid = index.preprocessing.grid
    print(
        f"Prepared {len(index.labelled)} labelled scans ({counts}) and {len(index.unlabelled)} "
        f"unlabelled, on {'x'.join(map(str, grid.shape))} voxels of {grid.voxel_mm:g} mm."
    )
    for kind, scans in (("Of other diagnoses", index.others), ("Undiagnosed", index.undiagnosed)):
        if scans:
            tally = Counter(scan.diagnosis or "blank" for scan in scans)
            counts = ", ".join(f"{name} {count}" for name, count in tally.most_common())
            print(f"{kind}, and so not trained on: {counted(len(scans), 'scan')} ({counts}).")
    from data_tools.cohort.diagnoses import is_control

    if healthy := [name for name in index.counts if is_control(name, index.settings)]:
        print(f"{healthy[0]} is a class too. To leave it out, name the others in data.classes.")
    suggest("Next", "dpnn", "train", out, "--out", "RUN")
