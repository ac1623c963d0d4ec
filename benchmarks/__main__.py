"""``python -m benchmarks``: every speed benchmark in turn. Run nothing else meanwhile."""

import subprocess
import sys

SPEED = ("start_up", "prepare", "registration", "training_step", "predict", "serving", "pages")

for name in SPEED:
    print(f"\n== {name}", flush=True)
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=True)
