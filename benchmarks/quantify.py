"""`dpnn quantify`: its z-scores in healthy people, a parietal loss, and its speed.

    python -m benchmarks.quantify [--template FDG_IMAGE] [--ants-python PYTHON]

All people are simulated, on the built-in anatomy or on a real template. PYTHON is an interpreter
that has antspyx and nilearn. Times are CPU seconds for a scan in the scanner's space, on one core.
"""

import argparse
import os
import subprocess
import tempfile
import time
from pathlib import Path

import nibabel
import numpy as np
import pandas as pd

from benchmarks.cohorts import write_template
from data_tools.norms.measurement import PREPROCESSING, Measurement
from data_tools.norms.normal_range import NormalRange
from data_tools.norms.regional import RegionalNorms, find_abnormality
from data_tools.norms.uptake import REFERENCE_NAMES, Reference
from data_tools.scan.grid import MNI_GRID
from data_tools.scan.preprocess import preprocess_all
from data_tools.scan.regions import region_labels
from data_tools.scan.space.template import brain_mask
from data_tools.simulator import simulate
from dpnn_tf.quantification import quantify
from tests.synthetic.losses import with_parietal_loss
from tests.synthetic.poses import in_scanner, random_pose

# Prints the mean CPU seconds from a scan's file to its image in MNI space and its regional means.
PEER = """
import sys, time, ants
from nilearn.maskers import NiftiLabelsMasker
template, atlas, *scans = sys.argv[1:]
fixed = ants.image_read(template)
masker = NiftiLabelsMasker(atlas, standardize=None).fit(template)
start = time.process_time()
for path in scans:
    moved = ants.registration(fixed, ants.image_read(path), "AffineFast", outprefix=path)
    ants.image_write(moved["warpedmovout"], path + "-mni.nii.gz")
    masker.transform(path + "-mni.nii.gz")
print((time.process_time() - start) / len(scans))
"""

_POINT_STRIDE = 7
"""Every seventh voxel and surface point is scored; smoothing makes its neighbours like it."""


def report_z_scores(
    scans: list[Measurement], ages: list[float], reference: Reference, count: int, draws: int
) -> None:
    """Draw ``count`` controls at random, score everyone else, and pool the draws."""
    rng = np.random.default_rng(count)
    uptakes = np.array([scan.uptake(reference) for scan in scans])
    points = np.array([scan.log_points(reference)[::_POINT_STRIDE] for scan in scans])
    voxel_count = np.count_nonzero(brain_mask(MNI_GRID)) // _POINT_STRIDE
    scores: dict[str, list[np.ndarray]] = {"regions": [], "voxels": [], "surface": []}
    alarms = []
    for _ in range(draws):
        controls, others = np.split(rng.permutation(len(scans)), [count])
        their_ages = [ages[at] for at in controls]
        norms = RegionalNorms.fit(uptakes[controls], their_ages, reference)
        normal = NormalRange.fit(points[controls], their_ages)
        alarms += [find_abnormality(uptakes[at], norms, ages[at]).found for at in others]
        for at in others[:20]:
            z = normal.z(points[at], ages[at]).astype(np.float32)
            scores["regions"].append(norms.z(uptakes[at], ages[at]))
            scores["voxels"].append(z[:voxel_count])
            scores["surface"].append(z[voxel_count:])
    spreads = [f"{name} {np.nanmean(z):+.2f} ± {np.nanstd(z):.2f}" for name, z in scores.items()]
    print(
        f"  {reference:10} {count} controls: {', '.join(spreads)}; {np.mean(alarms):.1%} abnormal"
    )


def report_losses(people: pd.DataFrame, folder: Path, count: int, patients: int) -> Path:
    """Give the last people a loss, move them into a scanner, and compare them with the first."""
    rng, listed = np.random.default_rng(0), people[-patients:].reset_index(drop=True)
    listed["side"] = np.resize(["left", "right"], patients)
    for at, person in listed.iterrows():
        image = with_parietal_loss(nibabel.load(person["path"]), person["side"])
        listed.loc[at, "path"] = str(folder / f"loss-{at}.nii")
        in_scanner(image, random_pose(rng), rng).to_filename(listed.loc[at, "path"])
    listed[["subject", "path", "age"]].to_csv(folder / "patients.csv", index=False)
    people[:count].to_csv(folder / "controls.csv", index=False)
    result = quantify(
        folder / "patients.csv", folder / "out", controls=folder / "controls.csv", pages=False
    )
    top = result.regions.groupby("path").first().reindex(listed["path"])
    right = (top["lobe"] == "parietal") & (top["side"] == listed["side"].to_numpy())
    lower = result.scans["low"] + result.scans["asymmetric"]
    named = [side in places for side, places in zip(listed["side"], lower, strict=True)]
    print(
        f"  {count} controls: that lobe tops the table in {right.sum()} of {patients}, with a "
        f"median z of {top['z'].median():.1f}; {sum(named)} are called abnormal on that side"
    )
    return folder / "out" / "prepared-controls"


def report_speed(folder: Path, controls: Path, ants_python: str | None) -> None:
    scans = sorted(folder.glob("loss-*.nii"))
    runs = {
        "without controls": {},
        "with controls, no pages": {"controls": controls, "pages": False},
        "with pages": {"controls": controls},
    }
    seconds = {}
    for name, options in runs.items():
        start = time.process_time()
        quantify(scans, folder / name, **options)
        seconds[name] = (time.process_time() - start) / len(scans)
        print(f"  {name:32} {seconds[name]:.2f} s a scan")
    if ants_python:
        write_template(folder / "template.nii")
        nibabel.Nifti1Image(*region_labels()).to_filename(folder / "atlas.nii")
        command = [ants_python, "-c", PEER, folder / "template.nii", folder / "atlas.nii"]
        one_thread = {**os.environ, "ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS": "1"}
        peer = float(subprocess.check_output([*command, *scans[:6]], env=one_thread))
        ratio = peer / seconds["without controls"]
        print(f"  {'ANTs AffineFast and nilearn':32} {peer:.2f} s a scan, {ratio:.1f}x the first")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--template", type=Path)
    parser.add_argument("--people", type=int, default=200)
    parser.add_argument("--draws", type=int, default=20)
    parser.add_argument("--losses", type=int, default=20)
    parser.add_argument("--seed", type=int, default=140)
    parser.add_argument("--ants-python")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder, counts = Path(temporary), {"HC": options.people}
        sheet = simulate(folder / "healthy", counts, seed=options.seed, template=options.template)
        people = pd.read_csv(sheet)
        people["path"] = [str(sheet.parent / path) for path in people["path"]]
        prepared = preprocess_all(map(Path, people["path"]), PREPROCESSING)
        scans = [Measurement.of(scan.volume) for scan in prepared]

        print("z of healthy people, mean ± SD")
        for reference in REFERENCE_NAMES:
            for count in (15, 50):
                report_z_scores(scans, list(people["age"]), reference, count, options.draws)
        print("A 30% loss over one parietal lobe")
        for count in (15, 50):
            controls = report_losses(people, folder, count, options.losses)
        print("CPU time")
        report_speed(folder, controls, options.ants_python)


if __name__ == "__main__":
    main()
