"""`dpnn predict` beside a SimpleITK and ``model.predict`` script on the same ensemble.

Whole processes, from start to the written table, on one gzipped scan and on 257. Both register
every scan. Ours also checks its header and quality, and judges whether to answer.
"""

import os
import sys
import tempfile
from pathlib import Path

from benchmarks.cohorts import cohort, options_with_work, write_template
from benchmarks.ensembles import RECIPES, export_ensemble, simulated_volumes
from benchmarks.peers.affine import KINDS
from benchmarks.processes import DPNN, measure
from serving.runtime import load_tensorflow


def main() -> None:
    parser = options_with_work(__doc__)
    parser.add_argument("--recipe", choices=RECIPES, default="default")
    parser.add_argument("--peers", nargs="+", choices=KINDS, default=KINDS)
    options = parser.parse_args()
    scans = sorted((cohort(options.work, "257") / "scans").iterdir())
    untouched = dict(os.environ)
    load_tensorflow()
    with tempfile.TemporaryDirectory() as scratch:
        model, in_keras = Path(scratch, "model"), Path(scratch, "plain.keras")
        export_ensemble(options.recipe, simulated_volumes(), model).save(in_keras)
        template = write_template(Path(scratch, "template.nii"))
        for count in (1, len(scans)):
            files, table = scans[:count], Path(scratch, f"{count}.csv")
            ours = measure([DPNN, "predict", model, *files, "--out", table], env=untouched)
            print(f"{count:3} file(s): dpnn predict {ours}", flush=True)
            for kind in options.peers:
                script = [sys.executable, "-m", "benchmarks.peers.predict", kind, template]
                peer = measure([*script, table, in_keras, *files], env=untouched)
                print(f"{kind:>18} script {peer}: {peer.seconds / ours.seconds:.1f}x", flush=True)


if __name__ == "__main__":
    main()
