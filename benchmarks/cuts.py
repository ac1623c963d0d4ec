"""Whether a brain that is cut off knows its coverage, and lands where the whole brain does.

    python -m benchmarks.cuts FDG_IMAGE... [--edge-mm 3.4]

Each image loses 5 to 40 mm of its brain from each of six sides. The true coverage is the share of
the brain that is left, by the whole image's fit and within the model's box.
"""

import argparse
from pathlib import Path

import nibabel
import numpy as np
import pandas as pd

from data_tools.base.parallel import one_blas_thread
from data_tools.scan.grid import MNI_GRID
from data_tools.scan.quality.checks import check_brain
from data_tools.scan.space.fit import displacement_mm
from data_tools.scan.space.placement import bring_into_mni
from data_tools.scan.space.registration import register
from data_tools.scan.volume import Volume
from tests.synthetic.poses import brain_share, cut

DEPTHS_MM = range(5, 41, 5)


def volume_of(image: nibabel.Nifti1Image) -> Volume:
    return Volume.from_stored(image.get_fdata(), image.affine)


def measure(image: nibabel.Nifti1Image, edge_mm: float) -> pd.DataFrame:
    whole = register(volume_of(image), None).mni_to_scan
    brain = brain_share(image, whole) > 0.5
    rows = []
    for side in "RLAPSI":
        for depth_mm in DEPTHS_MM:
            short, truth = cut(image, brain, side, depth_mm, edge_mm)
            source = volume_of(short)
            placed = bring_into_mni(source, MNI_GRID, None)
            _, findings = check_brain(source, placed, side)
            rows.append(
                {
                    "cut": f"{side} {depth_mm} mm",
                    "truth": truth,
                    "points_off": 100 * abs(placed.coverage - truth),
                    "error_mm": displacement_mm(np.linalg.solve(whole, placed.fit.mni_to_scan)),
                    "accepted": all(finding.severity == "advice" for finding in findings),
                }
            )
    return pd.DataFrame(rows).set_index("cut")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", nargs="+", type=Path)
    parser.add_argument("--edge-mm", type=float, default=0, help="the cut's smoothing, as an SD")
    options = parser.parse_args()
    for path in options.images:
        with one_blas_thread():
            cuts = measure(nibabel.squeeze_image(nibabel.load(path)), options.edge_mm)
        nearly_whole = cuts[cuts["truth"] >= 0.95]
        print(
            f"{path.name}: coverage is off by at most {cuts['points_off'].max():.1f} points "
            f"({cuts['points_off'].idxmax()}), and the fit by {cuts['error_mm'].max():.2f} mm "
            f"({cuts['error_mm'].idxmax()}), in {len(cuts)} cuts.\n"
            f"  Of {len(nearly_whole)} that leave 95%, {nearly_whole['accepted'].sum()} are "
            f"accepted, and they land within {nearly_whole['error_mm'].max():.2f} mm."
        )


if __name__ == "__main__":
    main()
