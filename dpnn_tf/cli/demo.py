"""The whole pipeline on a small simulated cohort."""

import shutil
import sys
from pathlib import Path

from data_tools.base.shell import command_line
from dpnn_tf.cli.options import Out
from dpnn_tf.cli.screen import Screen, tell
from dpnn_tf.cli.summaries import show_predictions, show_study

VOXEL_MM = 4.0
COUNTS = {"PD": 70, "MSA": 50, "PSP": 30}
UNLABELLED = 150


def demo(out: Out = Path("dpnn-demo")) -> None:
    """Simulate a small cohort, then prepare, train, export and predict."""
    from data_tools.base.tables import read_table
    from data_tools.simulator import simulate
    from dpnn_tf import api

    screen = Screen()
    cohort, data, run, patients = (out / name for name in ("cohort", "data", "run", "patients"))
    tell("1/4 Simulating scans. No patient's data is used.")
    sheet = simulate(cohort, COUNTS, UNLABELLED, voxel_mm=VOXEL_MM, progress=screen)
    new = simulate(out / "new-scans", dict.fromkeys(COUNTS, 1), seed=1, voxel_mm=VOXEL_MM)
    tell("2/4 Preparing them.")
    api.prepare(sheet, data, unlabelled=cohort / "unlabelled", config="demo", progress=screen)
    tell("3/4 Training and exporting.")
    if study := api.train(data, run, progress=screen):
        show_study(study)
    tell("4/4 Predicting three new simulated scans.")
    truth = read_table(new, ["subject", "path", "diagnosis", "site", "sex"])
    model = api.load_model(run)
    table = model.predict(new.parent / truth["path"], report=patients)
    table.insert(2, "simulated as", truth["diagnosis"])
    show_predictions(table, model.card)
    print("Open these pages in a browser:")
    for page in (*data.glob("*.html"), *run.glob("*.html"), *sorted(patients.glob("*.html"))):
        print(f"  {page.resolve()}")
    print(f"To try the app, run this and drop a scan from {new.parent.resolve()} on its page:")
    program = "dpnn" if shutil.which("dpnn") else sys.argv[0]  # `make demo` leaves the PATH alone.
    print(f"  {command_line([program, 'app', run.resolve()])}")
