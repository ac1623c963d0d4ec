"""`dpnn predict` against a nibabel + ``model.predict`` script on the same ensemble.

Whole processes, from start to the written table, on one gzipped scan and on 257. Ours also checks
each file's header, alignment and quality, and judges whether to answer.
"""

import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.ensembles import CLASSES, RECIPES, export_ensemble, simulated_volumes
from benchmarks.processes import DPNN, measure
from data_tools.simulator.scans import Simulator
from serving.runtime import load_tensorflow

COUNTS = (1, 257)
DISTINCT_SCANS = 32
REPEATS = 2

PLAIN_SCRIPT = """
import sys
import keras
import nibabel as nib
import numpy as np

recipe, model_file, out, *paths = sys.argv[1:]

def load(path):
    volume = nib.as_closest_canonical(nib.load(path)).get_fdata(dtype=np.float32)
    return volume / volume[volume > volume.mean() / 8].mean()

if recipe != "paper":
    import dpnn_tf.models  # registers our layers
model = keras.saving.load_model(model_file, compile=False)
outputs = model.predict(np.stack([load(path) for path in paths]), verbose=0)
np.savetxt(out, outputs["probabilities"], delimiter=",")
"""


def write_scans(folder: Path) -> list[Path]:
    """Simulating is slow and neither side caches, so the files repeat after the first few."""
    simulator, rng = Simulator(), np.random.default_rng(1)
    paths = [folder / f"{number}.nii.gz" for number in range(max(COUNTS))]
    for number, path in enumerate(paths):
        if number < DISTINCT_SCANS:
            simulator.scan(CLASSES[number % 3], rng).to_filename(path)
        else:
            path.write_bytes(paths[number % DISTINCT_SCANS].read_bytes())
    return paths


def compare(folder: Path, scans: list[Path], environment: dict[str, str]) -> None:
    ours_csv, plain_csv = folder / f"ours-{len(scans)}.csv", folder / "plain.csv"
    script = [sys.executable, "-c", PLAIN_SCRIPT, folder.name]
    commands = {
        "ours": [DPNN, "predict", folder / "ours", *scans, "--out", ours_csv],
        "plain": [*script, folder / "plain.keras", plain_csv, *scans],
    }
    runs = [{n: measure(c, env=environment) for n, c in commands.items()} for _ in range(REPEATS)]
    np.testing.assert_allclose(
        pd.read_csv(ours_csv)[[f"p_{name}" for name in CLASSES]],
        np.loadtxt(plain_csv, delimiter=",", ndmin=2),
        atol=1e-4,
    )
    ours, plain = (min(run[name] for run in runs) for name in commands)
    ratio = plain.seconds / ours.seconds
    print(f"  {len(scans):3} file(s): ours {ours}; plain {plain}; {ratio:.2f}x", flush=True)


def main() -> None:
    untouched = dict(os.environ)
    load_tensorflow()
    volumes = simulated_volumes()
    with tempfile.TemporaryDirectory() as scratch:
        scans = write_scans(Path(scratch))
        for recipe in sys.argv[1:] or RECIPES:
            folder = Path(scratch, recipe)
            export_ensemble(recipe, volumes, folder / "ours").save(folder / "plain.keras")
            print(f"{recipe} ensemble, the faster of {REPEATS} runs")
            for count in COUNTS:
                compare(folder, scans[:count], untouched)


if __name__ == "__main__":
    main()
