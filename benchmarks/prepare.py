"""`dpnn prepare` of 257 scans beside a SimpleITK and tensorly script, as whole processes.

Both register every scan on all cores. Ours also checks it, looks for copies and draws a page.
"""

import sys
import tempfile
from pathlib import Path

from benchmarks.cohorts import cohort, options_with_work, write_template
from benchmarks.peers.affine import KINDS
from benchmarks.processes import DPNN, measure


def main() -> None:
    parser = options_with_work(__doc__)
    parser.add_argument("--peers", nargs="+", choices=KINDS, default=KINDS)
    options = parser.parse_args()
    folder = cohort(options.work, "257")
    scans = sorted((folder / "scans").iterdir())
    with tempfile.TemporaryDirectory() as scratch:
        template = write_template(Path(scratch, "template.nii"))
        ours = measure([DPNN, "prepare", folder / "labels.csv", "--out", Path(scratch, "data")])
        print(f"{'dpnn prepare':14} {ours}", flush=True)
        for kind in options.peers:
            script = [sys.executable, "-m", "benchmarks.peers.prepare", kind, template]
            peer = measure([*script, Path(scratch, kind), *scans])
            print(f"{kind + ' script':14} {peer}: {peer.seconds / ours.seconds:.1f}x", flush=True)


if __name__ == "__main__":
    main()
