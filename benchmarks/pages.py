"""How long each page takes on the paper's grid, each in a new process and with its imports.

The cohort has 1,500 scans. The study has 257, with as many mistakes as are ever drawn. The patient
pages come from an untrained default ensemble, and their time includes reading and explaining.
"""

import multiprocessing
import os
import tempfile
import time
from collections.abc import Callable
from io import BytesIO
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd

from benchmarks.ensembles import CLASSES, FDG, export_ensemble, simulated_volumes
from benchmarks.processes import memory_mb
from data_tools.base.tables import write_table
from data_tools.prepare import review
from dpnn_tf import api
from dpnn_tf.config import CONFIG_FILE, load_config
from serving.runtime import load_tensorflow

COHORT_SCANS, STUDY_SCANS, PATIENTS, PLOTTED = 1500, 257, 4, 10


def make_inputs(folder: Path) -> None:
    load_tensorflow()
    volumes = simulated_volumes()
    for name in ("data", "run", "scans"):
        (folder / name).mkdir()
    for name in ("data", "run"):
        (folder / name / CONFIG_FILE).write_text(load_config().to_yaml())
    for number, volume in enumerate(volumes[:PLOTTED]):
        nib.save(
            nib.Nifti1Image(volume, FDG.grid.voxel_to_world), folder / f"scans/{number}.nii.gz"
        )
    save_cohort(folder / "data", volumes)
    save_study(folder / "run", volumes)
    export_ensemble("default", volumes, folder / "model")


def save_cohort(folder: Path, volumes: np.ndarray) -> None:
    review.save_thumbnail(folder, review.TEMPLATE_THUMBNAIL, volumes.mean(axis=0), FDG)
    rows = []
    for number in range(COHORT_SCANS):
        review.save_thumbnail(folder, str(number), volumes[number % len(volumes)], FDG)
        rows.append(
            dict.fromkeys(("subject", "path", "thumbnail"), str(number))
            | dict.fromkeys(review.SCORES, 0.5)
            | {"diagnosis": CLASSES[number % 3], "status": "ok" if number % 20 else "advice"}
        )
    review.save_review(folder, rows, [], simulated=True)


def save_study(folder: Path, volumes: np.ndarray) -> None:
    from dpnn_tf.study import cross_validation, description, maps, metrics, predictions

    rng, collector, rows = np.random.default_rng(0), maps.MapCollector(), []
    for row in range(STUDY_SCANS):
        volume, chances = volumes[row % len(volumes)], rng.dirichlet([1, 1, 1])
        collector.add(row, row % 3, chances, volume)
        rows.append(
            {"subject": str(row), "fold": str(row % 5), "site": "AB"[row % 2], "status": "ok"}
            | {"diagnosis": CLASSES[row % 3], "predicted": CLASSES[chances.argmax()]}
            | dict(zip(predictions.probability_columns(CLASSES), chances, strict=True))
        )
    projection = rng.random((48, 35, 12), np.float32)
    collector.maps(lambda v, *_: {"projection": projection, "attribution": v - volumes[0]}).save(
        folder
    )
    table = predictions.predictions_table(rows, CLASSES)
    write_table(table, folder / predictions.PREDICTIONS_FILE)
    metrics.compute_metrics(table, CLASSES).write(folder / metrics.METRICS_FILE)
    jobs = ["pretraining", *(f"fold-{number}/finetuning" for number in range(30))]
    history = pd.DataFrame([(j, e) for j in jobs for e in range(1, 21)], columns=["job", "epoch"])
    for split in ("training", "validation"):
        history[[f"{split}_loss", f"{split}_accuracy"]] = rng.random((len(history), 2))
    write_table(history, folder / cross_validation.HISTORY_FILE)
    space = FDG.model_dump(include={"modality", "grid", "intensity"})
    description.StudyDescription(
        kind="cross_validation", method="default", classes=CLASSES, simulated=True, **space
    ).write(folder / description.DESCRIPTION_FILE)


def report(name: str, started: float, page: Path) -> float:
    seconds, peak_mb = time.perf_counter() - started, memory_mb(os.getpid(), "VmHWM")
    print(
        f"{name}: {seconds:.2f} s, peak {peak_mb:.0f} MB, page {page.stat().st_size / 1e6:.1f} MB"
    )
    return seconds


def time_cohort_page(folder: Path) -> None:
    started = time.perf_counter()
    from dpnn_tf.reports.cohort_page import write_cohort_page

    ours = report(f"Cohort page, {COHORT_SCANS} scans", started, write_cohort_page(folder / "data"))
    from nilearn import plotting

    images = [nib.load(file) for file in (folder / "scans").iterdir()]
    images = [nib.Nifti1Image(image.get_fdata(dtype="f4"), image.affine) for image in images]
    seconds = []
    for image in images:
        started = time.perf_counter()
        display = plotting.plot_anat(image, cut_coords=(0, 4, 2), colorbar=False, draw_cross=False)
        display.add_contours(images[0], levels=[0.5])
        display.frame_axes.figure.savefig(BytesIO(), format="jpeg", dpi=40)
        display.close()
        seconds.append(time.perf_counter() - started)
    theirs = np.median(seconds) * COHORT_SCANS
    print(
        f"  a nilearn plot per scan, from {PLOTTED}: {theirs:.0f} s, {theirs / ours:.0f}x as long"
    )


def time_study_page(folder: Path) -> None:
    started = time.perf_counter()
    from dpnn_tf.reports.study_page import write_study_page
    from dpnn_tf.reports.study_report import StudyReport

    page = write_study_page(StudyReport.open(folder / "run"))
    report(f"Study page, {STUDY_SCANS} scans", started, page)


def time_patient_pages(folder: Path) -> None:
    model = api.load_model(folder / "model")
    for number in range(PATIENTS):
        started = time.perf_counter()
        model.predict(folder / f"scans/{number}.nii.gz", report=folder / "patients")
        (page,) = (folder / "patients").glob(f"{number}-*.html")
        assert list(page.parent.glob(f"{number}-*.nii.gz")), "the scan was refused"
        report(f"Patient page {number + 1}", started, page)


def in_a_new_process(job: Callable[[Path], None], folder: Path) -> None:
    process = multiprocessing.get_context("spawn").Process(target=job, args=[folder])
    process.start()
    process.join()
    if process.exitcode:
        raise SystemExit(process.exitcode)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for step in (make_inputs, time_cohort_page, time_study_page, time_patient_pages):
            in_a_new_process(step, Path(scratch))
