"""``python -m benchmarks``: every speed benchmark in turn. Run nothing else meanwhile."""

import subprocess
import sys

AGAINST_PEERS = ("prepare", "registration", "training_step", "predict", "serving", "pages")

for name in ("start_up", "commands", *AGAINST_PEERS):
    print(f"\n== {name}", flush=True)
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=True)
