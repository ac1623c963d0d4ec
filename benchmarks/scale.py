"""Time and peak memory of `dpnn train` on prepared data, and on that data ten times over.

    python -m benchmarks.scale DATA [options of dpnn train]

The copies are links under new subject IDs, so they share the system's file cache: on a slow disk a
real cohort of that size takes longer. Their accuracy means nothing.
"""

import shutil
import sys
import tempfile
from pathlib import Path

from benchmarks.processes import DPNN, measure
from data_tools.records.index import INDEX_FILE, PreparedData
from dpnn_tf.config import CONFIG_FILE


def repeat(data, copies, out):
    def repeated(scans):
        return tuple(
            scan.model_copy(update={"subject": f"{n}/{scan.subject}", "shard": f"{n}/{scan.shard}"})
            for n in range(copies)
            for scan in scans
        )

    out.mkdir()
    shutil.copy(data.folder / CONFIG_FILE, out)
    for n in range(copies):
        (out / str(n)).symlink_to(data.folder.resolve())
    index = data.index
    changes = {"labelled": repeated(index.labelled), "unlabelled": repeated(index.unlabelled)}
    index.model_copy(update=changes).write(out / INDEX_FILE)


def main(folder, options):
    data = PreparedData.open(folder)
    for copies in (1, 10):
        with tempfile.TemporaryDirectory() as scratch:
            repeat(data, copies, Path(scratch, "data"))
            command = [DPNN, "train", "data", "--out", "run", "--config", "default", *options]
            cost = measure(command, cwd=scratch)
        scans = f"{copies * len(data.index.labelled)} + {copies * len(data.index.unlabelled)}"
        print(f"{scans} scans: {cost}", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
