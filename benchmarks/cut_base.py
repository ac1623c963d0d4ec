"""How far a cerebellum that is cut off moves a model's answers for simulated scans.

    python -m benchmarks.cut_base MODEL

MODEL was trained on a simulated cohort. The scans here are drawn afresh, in MNI space.
"""

import sys

import nibabel
import numpy as np
from scipy.special import ndtr

from data_tools.simulator import Simulator
from dpnn_tf.api import load_model

DIAGNOSES = ["PD"] * 53 + ["MSA"] * 35 + ["PSP"] * 12
CUTS_MM = (4, 8, 12)
EDGES = {"sharp": 0.01, "smoothed by 8 mm": 3.4}
"""The standard deviation of the edge, in mm."""


def cut(image, depth_mm, edge_mm):
    above_the_cut_mm = 2 * np.arange(image.shape[2]) + 1 - depth_mm
    kept = ndtr(above_the_cut_mm / edge_mm).astype(np.float32)
    return nibabel.Nifti1Image(image.get_fdata(dtype=np.float32) * kept, image.affine)


def main(folder):
    model, simulator, rng = load_model(folder), Simulator(), np.random.default_rng(2025)
    images = [simulator.scan(diagnosis, rng) for diagnosis in DIAGNOSES]
    whole = model.predict(images)
    for name, edge_mm in EDGES.items():
        for depth_mm in CUTS_MM:
            short = model.predict([cut(image, depth_mm, edge_mm) for image in images])
            changed = short["predicted"] != whole["predicted"]
            drift = (short["p_MSA"] - whole["p_MSA"]).mean()
            print(
                f"{depth_mm:2} mm, {name:16}: p_MSA {drift:+.3f},",
                f"{changed.sum()} of {len(images)} predictions change,",
                f"{(changed & (short['status'] == 'ok')).sum()} of them with status ok;",
                f"{(short['status'] == 'refused').sum()} refused",
            )


if __name__ == "__main__":
    main(sys.argv[1])
