"""Whether one brain gets one answer, wherever its header puts it and whatever surrounds it.

    python -m benchmarks.same_brain MODEL SCAN... [--earlier ANSWERS.csv]

Each scan is answered as it is, with its origin moved, and skull-stripped. ANSWERS.csv is the table
that an earlier release's `dpnn predict` wrote for the same model and scans.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import nibabel
import numpy as np
import pandas as pd

from data_tools.scan.space.registration import register
from data_tools.scan.volume import Volume
from dpnn_tf.api import load_model
from tests.synthetic.poses import brain_share, shifted, stripped

SHIFTS_MM = (3, 5, 200)
STRIPS = {"stripped loosely": 0.2, "stripped tightly": 0.6}
"""The least share of brain in a voxel that is kept."""


def variants(path: Path, rng: np.random.Generator) -> Iterator[tuple[str, nibabel.Nifti1Image]]:
    image = nibabel.squeeze_image(nibabel.load(path))
    yield "as given", image
    for distance_mm in SHIFTS_MM:
        direction = rng.normal(size=3)
        offset_mm = distance_mm * direction / np.linalg.norm(direction)
        yield f"moved {distance_mm} mm", shifted(image, tuple(offset_mm))
    fit = register(Volume.from_stored(image.get_fdata(), image.affine), None)
    brain = brain_share(image, fit.mni_to_scan)
    for name, least in STRIPS.items():
        yield name, stripped(image, brain > least)


def compare(name: str, answers: pd.DataFrame, reference: pd.DataFrame) -> None:
    change = (answers.filter(like="p_") - reference.filter(like="p_")).abs().max(axis=1)
    print(
        f"{name:32} same class {(answers['predicted'] == reference['predicted']).sum()}"
        f"/{len(answers)}, same status {(answers['status'] == reference['status']).sum()}, "
        f"refused {(answers['status'] == 'refused').sum()}; probabilities change by "
        f"{change.mean():.4f} on average and {change.max():.4f} at most"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("scans", nargs="+", type=Path)
    parser.add_argument("--earlier", type=Path)
    options = parser.parse_args()
    model, rng = load_model(options.model), np.random.default_rng(0)
    tables = []
    for path in options.scans:
        names, images = zip(*variants(path, rng), strict=True)
        tables.append(model.predict(list(images)).assign(variant=names, scan=path.name))
    answers = pd.concat(tables).set_index("scan").groupby("variant", sort=False)
    as_given = answers.get_group("as given")
    for name, table in answers:
        if name != "as given":
            compare(str(name), table, as_given)
    if options.earlier:
        earlier = pd.read_csv(options.earlier)
        earlier = earlier.set_index(earlier["path"].map(lambda path: Path(path).name))
        for name in ("as given", *STRIPS):
            compare(f"{name}, to earlier", answers.get_group(name), earlier.loc[as_given.index])


if __name__ == "__main__":
    main()
