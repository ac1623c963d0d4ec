"""The command that opens the app."""

import signal
import threading
import webbrowser
from contextlib import suppress
from typing import Annotated

from typer import Option

from dpnn_tf.cli import options
from dpnn_tf.cli.screen import tell
from serving.connection import ConnectionOptions
from serving.tuning import tune_process_for_prediction

_STOP_SIGNALS = {"SIGTERM", "SIGHUP", "SIGBREAK"}


def app(
    model: options.ModelName,
    port: Annotated[int, Option(min=0, max=65535, help="0 takes any free port.")] = 8600,
    no_browser: Annotated[bool, Option("--no-browser", help="Only print the address.")] = False,
    deadline: options.Deadline = ConnectionOptions.deadline_s,
    ca_file: options.CaFile = None,
    certificate_file: options.CertificateFile = None,
    key_file: options.KeyFile = None,
) -> None:
    """Open a local page on which scans are dropped and answered."""
    from dpnn_tf.app.server import app_server, listen
    from serving.predictor import load_predictor

    tune_process_for_prediction()
    connection = ConnectionOptions(deadline, ca_file, certificate_file, key_file)
    # Each acts as Ctrl+C does, so that the patients' files are deleted, unless nohup ignores it.
    for stop in signal.Signals:
        if stop.name in _STOP_SIGNALS and signal.getsignal(stop) == signal.SIG_DFL:
            signal.signal(stop, signal.default_int_handler)
    with suppress(KeyboardInterrupt), listen(port) as listener:
        predictor = load_predictor(model, connection=connection)
        tell("Loading the model.")
        with app_server(predictor) as server:
            address = f"http://127.0.0.1:{listener.getsockname()[1]}/"
            print(f"The app is at {address}", flush=True)
            tell("Leave this window open. Ctrl+C stops the app and deletes its results.")
            if not no_browser:  # Some browsers' commands return only when the browser closes.
                threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
            server.run([listener])
    tell("The app has stopped, and its uploads and results are deleted.")
