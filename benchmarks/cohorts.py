"""The simulated cohorts that the speed benchmarks share. This is not a benchmark itself."""

import argparse
from pathlib import Path

import nibabel

from data_tools.scan.grid import MNI_GRID
from data_tools.scan.resampling import resample
from data_tools.scan.space.template import TEMPLATE_GRID, uptake_of
from data_tools.scan.volume import Volume
from data_tools.simulator import PAPER_COUNTS, simulate

COHORTS = {
    "30": ({"PD": 10, "MSA": 10, "PSP": 10}, 0, 41),
    "257": (PAPER_COUNTS, 300, 42),
    "500": ({"PD": 265, "MSA": 177, "PSP": 58}, 0, 43),
    "2570": ({name: 10 * count for name, count in PAPER_COUNTS.items()}, 0, 44),
}
"""The scans of each class, the size of the unlabelled pool, and the seed."""


def options_with_work(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("work", type=Path, help="where the cohorts are kept between benchmarks")
    return parser


def cohort(work: Path, name: str) -> Path:
    """Return a cohort's folder, simulating it if ``work`` does not hold it yet."""
    folder = work.resolve() / name
    if not (folder / "labels.csv").exists():
        work.mkdir(parents=True, exist_ok=True)
        simulate(folder, *COHORTS[name])
    return folder


def write_template(file: Path) -> Path:
    """Save the built-in template on the model's grid, for a peer to register to."""
    uptake = resample(Volume(uptake_of(None), TEMPLATE_GRID.voxel_to_world), MNI_GRID)
    nibabel.Nifti1Image(uptake, MNI_GRID.voxel_to_world).to_filename(file)
    return file
