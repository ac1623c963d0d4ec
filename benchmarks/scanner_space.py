"""Whether simulated scans, moved into a scanner's space, keep their MNI originals' prediction.

    python -m benchmarks.scanner_space MODEL

MODEL was trained on a simulated cohort. The scans here are drawn afresh.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

from data_tools.simulator import PAPER_COUNTS, Simulator
from dpnn_tf.api import load_model
from tests.synthetic.dicom import write_dicom
from tests.synthetic.poses import in_scanner, random_pose


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--scans", type=int, default=100)
    parser.add_argument("--seed", type=int, default=2024)
    options = parser.parse_args()
    predictor, simulator = load_model(options.model).predictor, Simulator()
    rng = np.random.default_rng(options.seed)
    shares = np.array(list(PAPER_COUNTS.values())) / sum(PAPER_COUNTS.values())
    routes = ("NIfTI", "DICOM")
    same, right, refused = (dict.fromkeys(("MNI", *routes), 0) for _ in range(3))
    for diagnosis in rng.choice(list(PAPER_COUNTS), options.scans, p=shares):
        with tempfile.TemporaryDirectory() as temporary:
            paths = [Path(temporary, name) for name in ("mni.nii", "scanner.nii", "series")]
            image = simulator.scan(diagnosis, rng)
            image.to_filename(paths[0])
            in_scanner(image, random_pose(rng), rng).to_filename(paths[1])
            write_dicom(in_scanner(image, random_pose(rng), rng), paths[2])
            answers = list(predictor.predict(paths))
        for route, answer in zip(same, answers, strict=True):
            refused[route] += answer.status == "refused"
            same[route] += answer.status != "refused" and answer.predicted == answers[0].predicted
            right[route] += answer.predicted == diagnosis
    for route in same:
        print(
            f"{route:6} same prediction {same[route]}/{options.scans}, correct {right[route]}, "
            f"refused {refused[route]}"
        )


if __name__ == "__main__":
    main()
