"""Time and peak memory of each stage on 257 distinct scans and on 2,570, without a pool."""

import tempfile

from benchmarks.cohorts import cohort, options_with_work
from benchmarks.processes import DPNN, measure


def main() -> None:
    work = options_with_work(__doc__).parse_args().work
    for name in ("257", "2570"):
        commands = (
            ["prepare", cohort(work, name) / "labels.csv", "--out", "data"],
            ["train", "data", "--out", "run"],
            ["compare", "data", "--out", "compared", "--methods", "ssm-pca,regions"],
        )
        with tempfile.TemporaryDirectory() as scratch:
            for command in commands:
                cost = measure([DPNN, *command], cwd=scratch)
                line = f"{name:>4} scans, {command[0]:8}{cost}, {cost.cpu_seconds:.0f} s of CPU"
                print(line, flush=True)


if __name__ == "__main__":
    main()
