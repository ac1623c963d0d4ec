"""`prepare` beside a nibabel + tensorly + TFRecordWriter script, whole processes on all cores.

    python -m benchmarks.prepare [--scans 1334] [--no-peer]

To save simulating each one, the scans are a few simulated ones, each copy with one voxel changed.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import nibabel
import numpy as np
from isal import igzip

from benchmarks.processes import DPNN, measure
from data_tools.simulator import PAPER_COUNTS, Simulator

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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scans", type=int, default=1334)
    parser.add_argument("--no-peer", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        make_cohort(cohort := folder / "cohort", options.scans)
        command = [DPNN, "prepare", cohort / "labels.csv", "--unlabelled", cohort / "unlabelled"]
        ours = measure([*command, "--out", folder / "ours"])
        print(f"{f'dpnn prepare, {options.scans} scans':28} {ours}", flush=True)
        peers = {"default": "script", "tuned": "script with n_iter_max=0"}
        for kind, name in {} if options.no_peer else peers.items():
            peer = measure([sys.executable, "-c", PEER, cohort, folder / kind, kind])
            print(f"{name:28} {peer}  dpnn-tf is {peer.seconds / ours.seconds:.1f}x", flush=True)


if __name__ == "__main__":
    main()
