"""A default study beside an earlier release's, and `evaluate` and `adapt` beside `predict`.

All are whole processes that write all their files. Each release prepares its own data.
"""

import os
import sys
import tempfile
from pathlib import Path

from benchmarks.cohorts import cohort, options_with_work
from benchmarks.processes import DPNN, Cost, measure

STUDIES = {"257, pool": ("257", True), "257, no pool": ("257", False), "30": ("30", False)}


def train(source: Path, with_pool: bool, out: Path, code: Path) -> Cost:
    """Prepare a cohort and train on it with the packages in ``code``; measure the training."""
    environment = os.environ | {"PYTHONPATH": str(code.resolve())}
    dpnn = [sys.executable, "-c", "from dpnn_tf.cli import main; main()"]
    pool = ["--unlabelled", source / "unlabelled"] if with_pool else []
    out.mkdir()
    prepare = [*dpnn, "prepare", source / "labels.csv", *pool, "--out", "data"]
    measure(prepare, cwd=out, env=environment)
    return measure([*dpnn, "train", "data", "--out", "run"], cwd=out, env=environment)


def beside_predict(command: str, source: Path, folder: Path) -> None:
    table = f"{source.name}.csv"
    predict = measure([DPNN, "predict", "run", source / "scans", "--out", table], cwd=folder)
    cost = measure([DPNN, command, "run", source / "labels.csv", "--out", command], cwd=folder)
    ratio = cost.seconds / predict.seconds
    print(f"  {command} of {source.name}: {cost}; predict {predict}: {ratio:.1f} times as long")


def main() -> None:
    parser = options_with_work(__doc__)
    parser.add_argument(
        "released", type=Path, help="where `pip install --no-deps --target` put the earlier release"
    )
    options = parser.parse_args()
    for title, (name, with_pool) in STUDIES.items():
        source = cohort(options.work, name)
        with tempfile.TemporaryDirectory() as scratch:
            now, then = Path(scratch, "now"), Path(scratch, "then")
            ours = train(source, with_pool, now, Path(__file__).parents[1])
            released = train(source, with_pool, then, options.released)
            print(f"{title}: {ours}; released {released}: {released.seconds / ours.seconds:.1f}x")
            if name == "257":
                beside_predict("evaluate", cohort(options.work, "500"), now)
            if with_pool:
                beside_predict("adapt", cohort(options.work, "30"), now)
        sys.stdout.flush()


if __name__ == "__main__":
    main()
