"""Every command as a user runs it, on a small simulated cohort and on one of the paper's size.

Each is timed as a whole process, and then as a call from a Python that has TensorFlow loaded.
"""

import tempfile
import time
from contextlib import chdir
from pathlib import Path

from benchmarks.cohorts import cohort, options_with_work
from benchmarks.processes import DPNN, measure
from dpnn_tf import api
from serving.export.publish import publish
from serving.runtime import load_tensorflow

COHORTS = ("30", "257")
COMMANDS = {
    "prepare": "prepare {sheet} --out data",
    "prepare again": "prepare {sheet} --out data",
    "train": "train data --out run",
    "compare, linear": "compare data --out compared --methods ssm-pca,regions",
    "report": "report run",
    "export": "export run --to base",
    "evaluate": "evaluate base {sheet} --out evaluated",
    "adapt": "adapt base {sheet} --out adapted",
    "predict": "predict base {scans} --out answers.csv",
    "predict --report, 1": "predict base {scan} --report pages",
    "quantify": "quantify {scans} --out quantified",
}


def inputs_of(folder: Path) -> dict[str, Path]:
    scans = folder / "scans"
    return {"sheet": folder / "labels.csv", "scans": scans, "scan": min(scans.iterdir())}


def time_commands(inputs: dict[str, Path]) -> None:
    for name, command in COMMANDS.items():
        arguments = [word.format(**inputs) for word in command.split()]
        print(f"  {name:20}{measure([DPNN, *arguments])}", flush=True)


def time_calls(sheet: Path, scans: Path, scan: Path) -> None:
    calls = {
        "prepare": lambda: api.prepare(sheet, "data"),
        "train": lambda: api.train("data", "run"),
        "compare, linear": lambda: api.compare("data", "compared", methods=["ssm-pca", "regions"]),
        "export": lambda: publish(Path("run"), Path("base")),
        "evaluate": lambda: api.evaluate("base", sheet, "evaluated"),
        "adapt": lambda: api.adapt("base", sheet, "adapted"),
        "predict": lambda: api.load_model("base").predict(scans),
        "predict --report, 1": lambda: api.load_model("base").predict(scan, report="pages"),
        "quantify": lambda: api.quantify(scans, "quantified"),
    }
    for name, call in calls.items():
        start = time.perf_counter()
        call()
        print(f"  {name:20}{time.perf_counter() - start:6.2f} s", flush=True)


def main() -> None:
    work = options_with_work(__doc__).parse_args().work
    inputs = {name: inputs_of(cohort(work, name)) for name in COHORTS}
    for name in COHORTS:
        print(f"{name} scans, from the command line")
        with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
            time_commands(inputs[name])
    load_tensorflow()
    for name in COHORTS:
        print(f"{name} scans, from Python")
        with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
            time_calls(**inputs[name])


if __name__ == "__main__":
    main()
