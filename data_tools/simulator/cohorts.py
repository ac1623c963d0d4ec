"""A whole simulated cohort, written as a user's would be."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from isal import igzip

from data_tools.base import output
from data_tools.base.findings import refusal
from data_tools.base.parallel import ordered_map
from data_tools.base.progress import SILENT, Progress
from data_tools.base.tables import write_table
from data_tools.cohort.listing import SIMULATED_MARKER
from data_tools.simulator.centres import Scanner
from data_tools.simulator.diseases import DIAGNOSES
from data_tools.simulator.people import draw_person
from data_tools.simulator.scans import Simulator

PAPER_COUNTS = {"PD": 136, "MSA": 91, "PSP": 30}

_OUR_SCAN = re.compile(r"(sim|pool)\d+(-[0-9a-f]+)?-\d{4,}\.nii\.gz")
_COLUMNS = ["subject", "path", "diagnosis", "site", "age", "sex", "duration"]


def simulate(
    out: Path,
    counts: Mapping[str, int] = PAPER_COUNTS,
    unlabelled: int = 0,
    seed: int = 0,
    *,
    voxel_mm: float = 2.0,
    template: Path | None = None,
    warp_mm: float = 1.0,
    scanners: Sequence[Scanner] | None = None,
    progress: Progress = SILENT,
) -> Path:
    """Write a simulated cohort: ``labels.csv``, ``scans/`` and ``unlabelled/``.

    Parameters
    ----------
    out
        The folder to write. An earlier simulated cohort in it is replaced.
    counts
        The number of people with each of `DIAGNOSES`.
    unlabelled
        The number of unlabelled scans, of other diseases.
    seed
        With ``counts``, it fixes the labelled people, whatever the template, the scanners and the
        number of unlabelled scans.
    voxel_mm, template, warp_mm
        As for `Simulator`.
    scanners
        Each person is scanned on one of these, by default the template's own or `SCANNERS`.
    progress
        Is told of each scan that has been written.

    Returns
    -------
    Path
        The sheet.
    """
    diagnoses = _shuffled_diagnoses(counts, seed)
    simulator = Simulator(voxel_mm, template=template, warp_mm=warp_mm)
    available = scanners or simulator.scanners
    if simulator.centre is None:
        cohort_name, centre_key = f"{seed}", 0
    else:
        cohort_name, centre_key = f"{seed}-{simulator.centre.code}", int(simulator.centre.code, 16)

    def write_scan(number: int) -> tuple[object, ...]:
        """Write the scan of the person with this number, from 1, and return their row."""
        if number <= len(diagnoses):
            diagnosis = diagnoses[number - 1]
            folder, subject = "scans", f"sim{cohort_name}-{number:04}"
        else:
            diagnosis = None
            folder, subject = "unlabelled", f"pool{cohort_name}-{number - len(diagnoses):05}"
        person = draw_person(diagnosis, np.random.default_rng([seed, number]))
        scanner_rng = np.random.default_rng([seed, number, centre_key, 1])
        scanner = available[int(scanner_rng.integers(len(available)))]
        image = simulator.scan_person(person, scanner_rng, scanner)
        path = f"{folder}/{subject}.nii.gz"
        (out / path).write_bytes(igzip.compress(image.to_bytes(), compresslevel=1, mtime=0))
        return subject, path, diagnosis, scanner.site, person.age, person.sex, person.duration

    sheet = out / "labels.csv"
    names = [sheet.name, "scans", "unlabelled", SIMULATED_MARKER]
    with output.locked_folder(out, "simulate", names):
        sheet.unlink(missing_ok=True)
        _empty_scan_folders(out)
        output.write_text(out / SIMULATED_MARKER, "Simulated by dpnn-tf. These are no patients.\n")
        rows = []
        total = len(diagnoses) + unlabelled
        with progress.task("Simulating", total) as advance:
            for row in ordered_map(write_scan, range(1, total + 1)):
                rows.append(row)
                advance(1)
        write_table(pd.DataFrame(rows[: len(diagnoses)], columns=_COLUMNS), sheet)
    return sheet


def _shuffled_diagnoses(counts: Mapping[str, int], seed: int) -> list[str]:
    """List each person's diagnosis, in an order that ignores the order of ``counts``."""
    if unknown := set(counts) - set(DIAGNOSES):
        raise refusal(
            "counts",
            f"The simulator has no disease called {', '.join(sorted(unknown))}.",
            f"Choose from {', '.join(DIAGNOSES)}.",
        )
    diagnoses = [name for name in DIAGNOSES for _ in range(counts.get(name, 0))]
    return np.random.default_rng(seed).permutation(diagnoses).tolist()


def _empty_scan_folders(out: Path) -> None:
    """Make the folders for scans, and delete the simulated scans that they hold."""
    for folder in (out / "scans", out / "unlabelled"):
        folder.mkdir(exist_ok=True)
        for file in folder.iterdir():
            if _OUR_SCAN.fullmatch(file.name):
                file.unlink()
