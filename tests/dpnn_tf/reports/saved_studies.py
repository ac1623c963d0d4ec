"""Studies as they lie on disk, made without training."""

import numpy as np

from data_tools.base.tables import write_table
from data_tools.scan.grid import Grid
from dpnn_tf.config import load_config
from dpnn_tf.study.description import StudyDescription
from dpnn_tf.study.maps import MapCollector
from dpnn_tf.study.metrics import compute_metrics
from dpnn_tf.study.predictions import predictions_table
from tests.dpnn_tf.reports.looking import FORMULA, MARKUP, SCRIPT

GRID = Grid(shape=(12, 14, 10), voxel_mm=4, origin_mm=(-22, -26, -18))


def saved_study(folder, method="paper", classes=("a", "b"), scans=24, maps=1, **description):
    """The last class is never predicted, and the evidence lies on the left."""
    folder.mkdir(exist_ok=True)
    rng, collector, listed = np.random.default_rng(list(method.encode())), MapCollector(), []
    evaluated = description.get("kind") == "evaluation"
    for row in range(scans):
        label = row % len(classes)
        chances = rng.dirichlet([3] * (len(classes) - 1) + [1])
        chances[-1] = chances[:-1].max() * rng.uniform(0.1, 0.9)
        chances /= chances.sum()
        subject = {0: FORMULA, len(classes) - 1: SCRIPT}.get(row, f"patient-{row}")
        listed.append(
            {"subject": subject, "path": f"private/{row}.nii", "site": (MARKUP, "north")[row % 2]}
            | {"diagnosis": classes[label], "predicted": classes[chances.argmax()], "status": "ok"}
            | {"fold": "" if evaluated else f"patient-{row % 3}"}
            | {f"p_{name}": chance for name, chance in zip(classes, chances, strict=True)}
        )
        collector.add(row, label, chances, rng.random(GRID.shape))
    if evaluated:
        message = f"private/x.nii: {MARKUP} is empty."
        listed.append({"subject": "patient-x", "status": "refused", "message": message})
    if maps:
        attribution = np.zeros(GRID.shape)
        attribution[1:4, 3:11, 2:8] = 1
        drawn = {"projection": rng.random((7, 5, maps)), "attribution": attribution}
        collector.maps(lambda *_: drawn).save(folder)
    return save_rows(folder, listed, classes, method, **description)


def save_rows(folder, rows, classes, method="paper", **description):
    """Write the predictions, and all else that a study's folder needs."""
    folder.mkdir(exist_ok=True)
    if description.get("kind") != "evaluation":
        recipe = method if method in ("paper", "bl2", "resnet3d") else "default"
        config = load_config(recipe, [f"name={method}", "data.template=private/template.nii"])
        (folder / "config.yaml").write_text(config.to_yaml())
    table = predictions_table(rows, classes)
    write_table(table, folder / "predictions.csv")
    compute_metrics(table, classes).write(folder / "metrics.json")
    usual = {"kind": "cross_validation", "simulated": False, "seconds": 125, "min_confidence": 0.7}
    data = {"modality": "generic", "grid": GRID, "intensity": "magnitude"}
    StudyDescription(method=method, classes=classes, **usual | data | description).write(
        folder / "study.json"
    )
    return folder
