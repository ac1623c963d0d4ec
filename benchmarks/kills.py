"""SIGKILL each command at random moments, run it again, and compare with an undisturbed run."""

import random
import subprocess
import tempfile
from pathlib import Path

from benchmarks.processes import DPNN, measure
from data_tools.simulator import simulate

COMMANDS = (
    ("prepare ../cohort/labels.csv --unlabelled ../cohort/unlabelled --config demo --out data", 8),
    ("train data --out run", 10),
    ("compare data --out compared --methods ssm-pca,bl2 --set finetuning.max_epochs=3", 6),
    ("export run --to base", 6),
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
        for table in sorted(calm.rglob("predictions.csv")):
            same = table.read_bytes() == (killed / table.relative_to(calm)).read_bytes()
            print(f"{table.relative_to(calm)}: {'identical' if same else 'DIFFERENT'}")
        for folder in (calm, killed):
            finish("predict base ../cohort/scans --out answers.csv", folder)
        same = (calm / "answers.csv").read_bytes() == (killed / "answers.csv").read_bytes()
        print(f"the exports' answers: {'identical' if same else 'DIFFERENT'}")


if __name__ == "__main__":
    main()
