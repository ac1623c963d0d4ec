"""Commands that use a trained model."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Exit, Option

from data_tools.base import output
from data_tools.base.findings import refusal
from dpnn_tf.cli import options
from dpnn_tf.cli.screen import Screen, tell
from dpnn_tf.cli.summaries import show_predictions
from serving.connection import ConnectionOptions
from serving.runtime import load_tensorflow
from serving.tuning import tune_process_for_prediction

_TABLE_START = b"path,status,predicted,"

LocalModel = Annotated[Path, Argument(metavar="MODEL", help="A run folder or a model folder.")]


def predict(
    model: options.ModelName,
    scans: Annotated[list[str], Argument(metavar="SCAN...", help="Files, or folders of scans.")],
    out: Annotated[Path | None, Option(metavar="FILE.csv", help="Write the table here.")] = None,
    report: Annotated[
        Path | None, Option(metavar="DIR", help="Write a page and an attribution map per scan.")
    ] = None,
    orientation: options.Orientation = None,
    frames: options.Frames = None,
    deadline: options.Deadline = ConnectionOptions.deadline_s,
    ca_file: options.CaFile = None,
    certificate_file: options.CertificateFile = None,
    key_file: options.KeyFile = None,
) -> None:
    """Classify scans. A refused scan does not stop the others."""
    from data_tools.base.tables import table_text, write_table
    from data_tools.cohort.tables import is_sheet
    from dpnn_tf import api

    if any(is_sheet(Path(scan)) for scan in scans):
        raise BadParameter("give scans or folders; a sheet is for dpnn evaluate", param_hint="SCAN")
    tune_process_for_prediction()
    reading = options.reading_options(orientation, frames)
    if out:
        _check_table_path(out)
    connection = ConnectionOptions(deadline, ca_file, certificate_file, key_file)
    loaded = api.load_model(model, connection=connection)
    table = loaded.predict(scans, reading=reading, report=report, progress=Screen())
    refused = table[table["status"] == "refused"]
    is_for_screen = not out and sys.stdout.isatty()
    if out and out.exists() and len(refused) == len(table):
        tell(f"No scan was answered, so {out} is left as it was.")
    elif out:
        write_table(table, out, guarded=True)
        tell(f"Wrote {len(table)} rows to {out}")
    elif is_for_screen:
        show_predictions(table, loaded.card)
    else:
        print(table_text(table), end="")
    for row in refused.itertuples():
        tell(f"Refused: {row.path}: {row.message}")
    if not is_for_screen and (declined := (table["status"] == "indeterminate").sum()):
        tell(
            f"No answer for {declined} of {len(table)}: unless the status is ok, "
            "'predicted' is not the model's answer, however high its probability."
        )
    if not is_for_screen and loaded.card.condition and (table["status"] == "ok").any():
        tell(f"Each answer means: {loaded.card.answer_in_words('the predicted class')}.")
    if loaded.card.simulated:
        tell(f"{loaded.card.intended_use} It was trained on simulated data.")
    else:
        tell(loaded.card.intended_use)
    raise Exit(1 if len(refused) else 0)


def _check_table_path(out: Path) -> None:
    """Refuse to replace anything but an earlier table of predictions that nobody has changed."""
    if out.suffix.lower().startswith(".xls"):
        raise BadParameter("the table is CSV, so name it .csv", param_hint="--out")
    out.parent.mkdir(parents=True, exist_ok=True)
    output.stop_if_changed(out)
    if out.exists():
        with out.open("rb") as file:
            start = file.read(len(_TABLE_START))
        if start and start != _TABLE_START:
            raise refusal(
                out, "This file exists and holds something else.", "Choose another --out."
            )


def export(
    run: LocalModel,
    to: Annotated[Path, Option(metavar="BASE", help="The folder that a server watches.")],
) -> None:
    """Publish a run's model as the next version in BASE."""
    from serving.export.publish import publish, serving_commands

    print(f"Published {publish(run, to)}")
    for server, command in serving_commands(to).items():
        print(f"Serve it with {server}:\n  {command}")


def serve(
    model: LocalModel,
    port: Annotated[int, Option(min=0, max=65535)] = 8500,
    name: Annotated[str, Option(help="The model's name in requests.")] = "dpnn",
    host: Annotated[str, Option(help="The server has no authentication.")] = "127.0.0.1",
) -> None:
    """Serve a model over TF Serving's gRPC API, and pick up its new versions."""
    from serving.export.versions import newest_version

    newest_version(model)
    tune_process_for_prediction()
    load_tensorflow()
    from serving.grpc.server import EmbeddedServer

    EmbeddedServer(model, host, port, name, Screen()).serve_until_signalled()
