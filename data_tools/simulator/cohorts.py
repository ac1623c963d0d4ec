"""A whole simulated cohort, written as a user's would be."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from data_tools.base import output
from data_tools.base.findings import refusal
from data_tools.base.parallel import ordered_map
from data_tools.base.progress import SILENT, Progress
from data_tools.base.tables import write_table
from data_tools.cohort.listing import SIMULATED_MARKER
from data_tools.simulator.diseases import DIAGNOSES
from data_tools.simulator.scans import SCANNERS, Scanner, Simulator

PAPER_COUNTS = {"PD": 136, "MSA": 91, "PSP": 30}


def simulate(
    out: Path,
    counts: Mapping[str, int] = PAPER_COUNTS,
    unlabelled: int = 0,
    seed: int = 0,
    *,
    voxel_mm: float = 2.0,
    scanners: Sequence[Scanner] = SCANNERS,
    progress: Progress = SILENT,
) -> Path:
    """Write ``labels.csv``, ``scans/`` and ``unlabelled/`` in ``out``; return the sheet's path.

    A labelled scan depends on the seed and the counts, and not on the number of unlabelled ones.
    """
    if unknown := set(counts) - set(DIAGNOSES):
        raise refusal(
            "counts",
            f"The simulator has no disease called {', '.join(sorted(unknown))}.",
            f"Choose from {', '.join(DIAGNOSES)}.",
        )
    rng = np.random.default_rng(seed)
    diagnoses = rng.permutation([name for name, count in counts.items() for _ in range(count)])
    subjects = [f"sim{seed}-{number + 1:04}" for number in range(len(diagnoses))]
    paths = [f"scans/{subject}.nii.gz" for subject in subjects]
    pool = [f"unlabelled/pool{seed}-{number + 1:05}.nii.gz" for number in range(unlabelled)]
    jobs = list(zip(paths + pool, [*diagnoses, *[None] * unlabelled], strict=True))

    sheet = out / "labels.csv"
    with output.locked_folder(
        out, "simulate", [sheet.name, "scans", "unlabelled", SIMULATED_MARKER]
    ):
        sheet.unlink(missing_ok=True)
        for folder, ours in (("scans", "sim*-*.nii.gz"), ("unlabelled", "pool*-*.nii.gz")):
            (out / folder).mkdir(exist_ok=True)
            for earlier in (out / folder).glob(ours):
                earlier.unlink()
        output.write_text(out / SIMULATED_MARKER, "Simulated by dpnn-tf. These are no patients.\n")
        simulator = Simulator(voxel_mm)

        def write_scan(number: int) -> str:
            path, diagnosis = jobs[number]
            scan_rng = np.random.default_rng([seed, number + 1])
            scanner = scanners[int(scan_rng.integers(len(scanners)))]
            simulator.scan(diagnosis, scan_rng, scanner).to_filename(out / path)
            return scanner.site

        sites = []
        with progress.task("Simulating", len(jobs)) as advance:
            for site in ordered_map(write_scan, range(len(jobs))):
                sites.append(site)
                advance(1)
        columns = {"subject": subjects, "path": paths, "diagnosis": diagnoses}
        write_table(pd.DataFrame({**columns, "site": sites[: len(subjects)]}), sheet)
    return sheet
