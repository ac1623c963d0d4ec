"""A run's exported ensemble on fresh simulated scans: its calibration, and new scanners.

    python -m benchmarks.accuracy RUN...

Each RUN is a study of a full-size simulated cohort. The same 514 people are scanned on the training
cohort's two scanners and on two that no training scan came from.
"""

import sys
import tempfile
from pathlib import Path

from data_tools.simulator import PAPER_COUNTS, SCANNERS, Scanner, simulate
from dpnn_tf import api
from dpnn_tf.wording import percent

SEED = 900
COUNTS = {name: 2 * count for name, count in PAPER_COUNTS.items()}
SITES = {
    "familiar scanners": SCANNERS,
    "10.5 mm, 6% noise": [Scanner("blurred", 10.5, 0.06)] * 2,
    "4.5 mm, 8% noise": [Scanner("sharp", 4.5, 0.08)] * 2,
}


def main(runs):
    with tempfile.TemporaryDirectory() as scratch:
        for site, scanners in SITES.items():
            sheet = simulate(Path(scratch, site), COUNTS, seed=SEED, scanners=scanners)
            for number, run in enumerate(runs):
                study = api.evaluate(run, sheet, Path(scratch, f"{site} {number}"))
                metrics = study.metrics
                print(
                    f"{site:18} {run}: balanced {percent(metrics.balanced_accuracy)}",
                    f"accuracy {percent(metrics.accuracy)} refused {metrics.refused}",
                    f"ECE {metrics.expected_calibration_error:.3f}",
                    f"answered {percent(metrics.answered)}",
                    f"of which right {percent(metrics.accuracy_when_answered)}",
                    flush=True,
                )


if __name__ == "__main__":
    main(sys.argv[1:])
