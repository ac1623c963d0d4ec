"""Registration from random poses: its error and CPU time, beside ANTs' affine step.

    python -m benchmarks.registration [FDG_IMAGE...] [--ants-python PYTHON]

Without images, a simulated scan is used. PYTHON is an interpreter that has antspyx. The error is
the mean distance, over the brain, between where a moved image lands and where the unmoved one does.
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
from pathlib import Path

import nibabel
import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.cohorts import write_template
from data_tools.scan.grid import MNI_GRID
from data_tools.scan.preprocess import preprocess
from data_tools.scan.reading.loading import read_volume
from data_tools.scan.settings import PREPROCESSING_VERSION, Preprocessing
from data_tools.scan.space.fit import displacement_mm
from data_tools.scan.space.registration import register
from data_tools.settings import ReadingOptions
from data_tools.simulator import Simulator
from tests.synthetic.poses import in_scanner, random_pose

# Prints, for each scan, the seconds taken and the map from MNI to the scan in RAS coordinates.
ANTS_PEER = """
import json, sys, time, ants, numpy as np
fixed, flip = ants.image_read(sys.argv[2]), np.diag([-1.0, -1.0, 1.0, 1.0])
for path in sys.argv[3:]:
    moving, start = ants.image_read(path), time.process_time()
    result = ants.registration(fixed, moving, sys.argv[1], outprefix=path, random_seed=1)
    seconds, found = time.process_time() - start, ants.read_transform(result["fwdtransforms"][0])
    lps = np.eye(4)
    lps[:3, :3], lps[:3, 3] = found.parameters[:9].reshape(3, 3), found.apply_to_point((0, 0, 0))
    print(json.dumps([seconds, (flip @ lps @ flip).tolist()]))
"""

Timed = list[tuple[float, np.ndarray]]


def ours(paths: list[Path]) -> Timed:
    results = []
    for path in paths:
        scan, start = read_volume(path, ReadingOptions()), time.process_time()
        fit = register(scan, None)
        results.append((time.process_time() - start, fit.mni_to_scan))
    return results


def ants(python: str, kind: str, paths: list[Path]) -> Timed:
    """To the same template, at 2 mm, since ANTs' pyramid shrinks it up to six times."""
    fixed = write_template(paths[0].with_name("template.nii"))
    lines = subprocess.check_output(
        [python, "-c", ANTS_PEER, kind, fixed, *paths],
        env={**os.environ, "ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS": "1"},
        text=True,
    ).splitlines()
    return [(seconds, np.array(matrix)) for seconds, matrix in map(json.loads, lines)]


def report(name: str, results: Timed, poses: list[np.ndarray]) -> float:
    """The first result is the unmoved image's. Returns the mean seconds of the others."""
    (_, unmoved), *moved = results
    errors = [
        displacement_mm(np.linalg.solve(found, pose @ unmoved))
        for (_, found), pose in zip(moved, poses, strict=False)
    ]
    seconds = float(np.mean([seconds for seconds, _ in moved]))
    print(
        f"  {name:32} {len(errors):2} poses  error mean {np.mean(errors):5.2f} mm, median "
        f"{np.median(errors):5.2f}, worst {max(errors):5.2f}  {seconds:5.3f} s each"
    )
    return seconds


def measure(image: nibabel.Nifti1Image, folder: Path, options: argparse.Namespace) -> None:
    rng = np.random.default_rng(options.seed)
    poses = [random_pose(rng) for _ in range(options.poses)]
    paths = [folder / f"{number}.nii" for number in range(len(poses) + 1)]
    image.to_filename(paths[0])
    for pose, path in zip(poses, paths[1:], strict=True):
        in_scanner(image, pose, rng).to_filename(path)

    built_in = ours(paths)
    report("built-in template", built_in, poses)
    settings = Preprocessing(
        modality="fdg", grid=MNI_GRID, intensity="global_mean", version=PREPROCESSING_VERSION
    )
    for name, scans in {"as given": paths[:1] * len(poses), "from a scanner": paths[1:]}.items():
        start = time.process_time()
        for path in scans:
            preprocess(path, settings)
        print(f"  file to model input, {name}: {(time.process_time() - start) / len(scans):.3f} s")

    if options.ants_python:
        shared = 1 + options.ants_poses
        seconds = report("built-in template", built_in[:shared], poses)
        for kind in options.ants_kinds:
            peer = report(f"ANTs {kind}", ants(options.ants_python, kind, paths[:shared]), poses)
            print(f"  {peer / seconds:.1f}x as fast as ANTs {kind}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", nargs="*", type=Path)
    parser.add_argument("--poses", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--ants-python")
    parser.add_argument("--ants-poses", type=int, default=20)
    parser.add_argument("--ants-kinds", nargs="+", default=["Affine", "AffineFast"])
    options = parser.parse_args()
    images = {path.name: nibabel.load(path) for path in options.images}
    if not images:
        images["a simulated scan"] = Simulator().scan("MSA", np.random.default_rng(0))
    for name, image in images.items():
        print(name)
        with tempfile.TemporaryDirectory() as folder, threadpool_limits(1):
            measure(image, Path(folder), options)


if __name__ == "__main__":
    main()
