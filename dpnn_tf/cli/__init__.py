"""The ``dpnn`` command. Only this package prints or exits."""

import io
import sys
from collections.abc import Sequence

import typer

from data_tools.base.findings import RefusalError
from dpnn_tf.cli import (
    adapt_command,
    app_command,
    demo,
    model_commands,
    prepare_command,
    quantify_command,
    simulate_command,
    study_commands,
)
from dpnn_tf.cli.screen import show_findings, tell
from dpnn_tf.cli.tuning import tune_process

app = typer.Typer(
    help="Deep Projection Neural Network for FDG-PET and other 3D scans. For research use only.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    demo.demo,
    simulate_command.simulate,
    prepare_command.prepare,
    study_commands.train,
    study_commands.compare,
    study_commands.evaluate,
    study_commands.report,
    model_commands.predict,
    app_command.app,
    quantify_command.quantify,
    adapt_command.adapt,
    model_commands.export,
    model_commands.serve,
):
    app.command()(command)


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command. Exit with 0 when done, 1 on a refusal and 2 for a wrong command line."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # Redirected on Windows, it would be cp1252.
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    tune_process()
    try:
        app(arguments, prog_name="dpnn")
    except RefusalError as error:
        show_findings(error.findings)
        sys.exit(1)
    except SystemExit as ended:
        if ended.code == 130:
            tell("Stopped. The same command goes on from the last saved step.")
        raise
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        tell(f"Error: {where}{error.strerror or error}.")
        tell("Check the path, your rights to it and the free disk space, then run this again.")
        sys.exit(1)
