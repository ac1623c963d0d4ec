"""How long the command takes to show its help, and to name a mistake in a config."""

import statistics
import subprocess
import sys
import time
from pathlib import Path

DPNN = Path(sys.executable).with_name("dpnn")


def seconds(arguments):
    started = time.perf_counter()
    subprocess.run([DPNN, *arguments.split()], capture_output=True)
    return time.perf_counter() - started


if __name__ == "__main__":
    for arguments in ("--help", "prepare labels.csv --out data --set study.sed=1"):
        print(f"dpnn {arguments}: {statistics.median(seconds(arguments) for _ in range(7)):.2f} s")
