"""Every command as a user runs it, on a small simulated cohort and on one of the paper's size."""

import tempfile

from benchmarks.processes import DPNN, measure

COHORTS = {"30 scans": ("PD=10,MSA=10,PSP=10", 0), "257 + 1,077": ("PD=136,MSA=91,PSP=30", 1077)}
PREPARE = "prepare cohort/labels.csv {pool} --out data"
COMMANDS = {
    "simulate": "simulate --out cohort --counts {counts} --unlabelled {unlabelled} --seed 41",
    "prepare": PREPARE,
    "prepare again": PREPARE,
    "train": "train data --out run",
    "compare, linear": "compare data --out compared --methods ssm-pca,tensor-svm",
    "report": "report run",
    "export": "export run --to base",
    "evaluate": "evaluate base cohort/labels.csv --out evaluated",
    "predict": "predict base cohort/scans --out answers.csv",
    "predict --report, 1": "predict base cohort/scans/sim41-0001.nii.gz --report pages",
}


def main() -> None:
    print(f"{'':20}" + "".join(f"{name:>22}" for name in COHORTS))
    with tempfile.TemporaryDirectory() as small, tempfile.TemporaryDirectory() as large:
        for name, command in COMMANDS.items():
            costs = []
            for folder, (counts, unlabelled) in zip((small, large), COHORTS.values(), strict=True):
                pool = "--unlabelled cohort/unlabelled" if unlabelled else ""
                arguments = command.format(counts=counts, unlabelled=unlabelled, pool=pool).split()
                costs.append(measure([DPNN, *arguments], cwd=folder))
            print(f"{name:20}" + "".join(f"{cost!s:>22}" for cost in costs), flush=True)


if __name__ == "__main__":
    main()
