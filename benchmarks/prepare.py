"""`prepare` beside a nibabel + tensorly + TFRecordWriter script, whole processes on all cores.

    python -m benchmarks.prepare [--scans 1334] [--no-peer]

To save simulating each one, the scans are a few simulated ones, each copy with one voxel changed.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import nibabel
import numpy as np
from isal import igzip

from data_tools.simulator import PAPER_COUNTS, Simulator

OURS = """
import sys
from pathlib import Path
from data_tools.prepare import prepare
from data_tools.settings import DataSettings
cohort, out = map(Path, sys.argv[1:3])
result = prepare(cohort / "labels.csv", out, DataSettings(), unlabelled=cohort / "unlabelled")
assert result.data, result.findings
"""

# It trusts that the scans are aligned and share a grid, and checks nothing.
PEER = """
import sys
from pathlib import Path
import nibabel, numpy as np
from joblib import Parallel, delayed
from tensorly.decomposition import partial_tucker

def convert(path):
    volume = nibabel.as_closest_canonical(nibabel.load(path)).get_fdata(dtype=np.float32)
    volume = np.nan_to_num(volume)
    volume /= volume[volume > volume.mean() / 8].mean()
    iterations = {"n_iter_max": 0} if tuned else {}
    (core, _), _ = partial_tucker(volume, rank=[1], modes=[0], **iterations)
    return volume, (core[0] * np.sign(core.sum())).astype(np.float32)

tuned = sys.argv[3] == "tuned"
cohort, out = map(Path, sys.argv[1:3])
paths = sorted(cohort.rglob("*.nii.gz"))
results = Parallel(n_jobs=-1, return_as="generator")(map(delayed(convert), paths))
import tensorflow as tf
out.mkdir()
with tf.io.TFRecordWriter(str(out / "scans.tfrecord")) as writer:
    for path, (volume, target) in zip(paths, results):
        values = {"subject": path.name.encode(), "x": volume.tobytes(), "y": target.tobytes()}
        features = {
            name: tf.train.Feature(bytes_list=tf.train.BytesList(value=[value]))
            for name, value in values.items()
        }
        example = tf.train.Example(features=tf.train.Features(feature=features))
        writer.write(example.SerializeToString())
"""

# A process inherits its parent's peak, so a small one has to start it.
PEAK_MEMORY = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss // 1000)
"""


def make_cohort(folder: Path, scans: int) -> None:
    simulator, rng, classes = Simulator(), np.random.default_rng(0), list(PAPER_COUNTS)
    originals = [simulator.scan(diagnosis, rng).to_bytes() for diagnosis in classes * 4]
    header_bytes = nibabel.Nifti1Header.single_vox_offset
    labelled, rows = max(round(scans * 257 / 1334), 15), ["subject,path,diagnosis"]
    for number in range(scans):
        path = folder / ("scans" if number < labelled else "unlabelled") / f"s{number}.nii.gz"
        path.parent.mkdir(parents=True, exist_ok=True)
        content = bytearray(originals[number % len(originals)])
        content[header_bytes + 2 * number] ^= 1
        path.write_bytes(igzip.compress(content, 1))
        if number < labelled:
            rows.append(f"s{number},scans/{path.name},{classes[number % 3]}")
    (folder / "labels.csv").write_text("\n".join(rows))


def run(name: str, script: str, *arguments: object) -> float:
    command = [sys.executable, "-c", PEAK_MEMORY, sys.executable, "-c", script]
    start = time.perf_counter()
    ended = subprocess.run([*command, *map(str, arguments)], capture_output=True, text=True)
    seconds = time.perf_counter() - start
    if ended.returncode:
        sys.exit(ended.stderr)
    print(f"{name:34} {seconds:6.1f} s, largest process {ended.stdout.strip()} MB", flush=True)
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scans", type=int, default=1334)
    parser.add_argument("--no-peer", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        make_cohort(cohort := folder / "cohort", options.scans)
        ours = run(f"prepare, {options.scans} scans", OURS, cohort, folder / "ours")
        run("prepare again, nothing changed", OURS, cohort, folder / "ours")
        peers = {"default": "script", "tuned": "script with n_iter_max=0"}
        for kind, name in {} if options.no_peer else peers.items():
            print(f"  {run(name, PEER, cohort, folder / kind, kind) / ours:.1f}x as fast")


if __name__ == "__main__":
    main()
