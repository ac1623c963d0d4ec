"""A run's exported ensemble on fresh simulated scans: calibration, a new scanner, attribution.

    python -m benchmarks.accuracy RUN...

Each RUN is a study of a full-size simulated cohort. The same 514 people are scanned on the training
cohort's two scanners and on two that no training scan came from.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

from data_tools.simulator import PAPER_COUNTS, SCANNERS, Scanner, simulate
from data_tools.simulator.anatomy import anatomy_on
from data_tools.simulator.diseases import CHANGE_PERCENT
from dpnn_tf import api
from dpnn_tf.study.maps import StudyMaps
from dpnn_tf.wording import percent

SEED = 900
COUNTS = {name: 2 * count for name, count in PAPER_COUNTS.items()}
SITES = {
    "familiar scanners": SCANNERS,
    "10.5 mm, 6% noise": [Scanner("blurred", 10.5, 0.06)] * 2,
    "4.5 mm, 8% noise": [Scanner("sharp", 4.5, 0.08)] * 2,
}
CHANGED = {
    "MSA": [name for name, change in CHANGE_PERCENT.items() if min(change[1:3]) <= -8],
    "PSP": [name for name, change in CHANGE_PERCENT.items() if change[3] <= -8],
}
"""The regions that each disease lowers by 8% or more. PD has none."""


def attribution_density(attribution, grid, diagnosis):
    """Mean absolute attribution in the changed regions, over that in the rest of the brain."""
    anatomy, size = anatomy_on(grid), np.abs(attribution)
    changed = anatomy.mask(*CHANGED[diagnosis])
    return size[changed].mean() / size[anatomy.mask() & ~changed].mean()


def main(runs):
    with tempfile.TemporaryDirectory() as scratch:
        for site, scanners in SITES.items():
            sheet = simulate(Path(scratch, site), COUNTS, seed=SEED, scanners=scanners)
            for number, run in enumerate(runs):
                study = api.evaluate(run, sheet, Path(scratch, f"{site} {number}"))
                metrics, record, maps = study.metrics, study.record, StudyMaps.load(study.folder)
                densities = {
                    name: attribution_density(
                        maps.classes[record.classes.index(name)]["attribution"], record.grid, name
                    )
                    for name in CHANGED
                }
                print(
                    f"{site:18} {run}: balanced {percent(metrics.balanced_accuracy)}",
                    f"accuracy {percent(metrics.accuracy)} refused {metrics.refused}",
                    f"ECE {metrics.expected_calibration_error:.3f}",
                    f"answered {percent(metrics.answered)}",
                    f"of which right {percent(metrics.accuracy_when_answered)}",
                    *(f"{name} attribution {ratio:.1f}x" for name, ratio in densities.items()),
                    flush=True,
                )


if __name__ == "__main__":
    main(sys.argv[1:])
