"""SIGKILL each command at random moments, run it again, and compare with an undisturbed run."""

import random
import subprocess
import tempfile
from itertools import product
from pathlib import Path

from benchmarks.processes import DPNN, measure
from data_tools.simulator import simulate

COMMANDS = (
    ("prepare ../cohort/labels.csv --unlabelled ../cohort/unlabelled --config demo --out data", 6),
    ("train data --out run", 6),
    ("compare data --out compared --methods ssm-pca,regions", 4),
    ("export run --to base", 4),
    ("adapt base ../local/labels.csv --out adapted", 4),
    ("quantify ../local/scans --controls ../healthy/scans --out quantified", 4),
)


def finish(command, folder):
    return measure([DPNN, *command.split()], cwd=folder).seconds


def kill_after(seconds, command, folder):
    try:
        subprocess.run(
            [DPNN, *command.split()], cwd=folder, timeout=seconds, capture_output=True, check=True
        )
    except subprocess.TimeoutExpired:
        return True
    return False


def main():
    moments = random.Random(0)
    with tempfile.TemporaryDirectory() as scratch:
        calm, killed = Path(scratch, "calm"), Path(scratch, "killed")
        simulate(Path(scratch, "cohort"), {"PD": 30, "MSA": 20, "PSP": 10}, 60, voxel_mm=4)
        simulate(Path(scratch, "local"), {"PD": 8, "MSA": 5, "PSP": 3}, seed=1, voxel_mm=4)
        simulate(Path(scratch, "healthy"), {"HC": 12}, seed=2, voxel_mm=4)
        for folder in (calm, killed):
            folder.mkdir()
        for command, attempts in COMMANDS:
            seconds = finish(command, calm)
            # Training resumes, so early kills add up to reach every stage of it.
            latest = 0.4 if command.startswith(("train", "compare")) else 0.9
            waits = [seconds * moments.uniform(0.1, latest) for _ in range(attempts)]
            kills = sum(kill_after(wait, command, killed) for wait in waits)
            finish(command, killed)
            print(f"{command.split()[0]}: killed {kills} times", flush=True)
        for folder, model in product((calm, killed), ("base", "adapted")):
            finish(f"predict {model} ../local/scans --out {model}-answers.csv", folder)
        for pattern in ("predictions.csv", "*-answers.csv", "regions.csv"):
            for table in sorted(calm.rglob(pattern)):
                same = table.read_bytes() == (killed / table.relative_to(calm)).read_bytes()
                print(f"{table.relative_to(calm)}: {'identical' if same else 'DIFFERENT'}")


if __name__ == "__main__":
    main()
