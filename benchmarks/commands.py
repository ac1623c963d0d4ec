"""Every command as a user runs it, on a small simulated cohort and on one of the paper's size."""

import tempfile

from benchmarks.cohorts import cohort, options_with_work
from benchmarks.processes import DPNN, measure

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


def main() -> None:
    work = options_with_work(__doc__).parse_args().work
    print(f"{'':20}" + "".join(f"{name:>16} scans" for name in COHORTS))
    with tempfile.TemporaryDirectory() as small, tempfile.TemporaryDirectory() as large:
        for name, command in COMMANDS.items():
            costs = []
            for folder, size in zip((small, large), COHORTS, strict=True):
                sheet, scans = (cohort(work, size) / part for part in ("labels.csv", "scans"))
                inputs = {"sheet": sheet, "scans": scans, "scan": min(scans.iterdir())}
                arguments = [word.format(**inputs) for word in command.split()]
                costs.append(measure([DPNN, *arguments], cwd=folder))
            print(f"{name:20}" + "".join(f"{cost!s:>22}" for cost in costs), flush=True)


if __name__ == "__main__":
    main()
