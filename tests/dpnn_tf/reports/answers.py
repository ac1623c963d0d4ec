"""A card and an answer made by hand, and their patient page."""

from dataclasses import replace

import numpy as np

from data_tools.base.progress import SILENT
from data_tools.base.schema import PackedArray
from data_tools.scan.grid import Grid
from data_tools.scan.settings import Preprocessing
from dpnn_tf.reports.patient_page import with_patient_pages
from serving.card import ModelCard, Provenance
from serving.intake import Picture
from serving.predictor import Prediction
from tests.dpnn_tf.reports.looking import MARKUP, MATHS, SCRIPT

GRID = Grid(shape=(20, 24, 16), voxel_mm=4, origin_mm=(-38, -46, -30))
CLASSES = (SCRIPT, MATHS)
CARD = ModelCard(
    classes=CLASSES,
    preprocessing=Preprocessing(modality="generic", grid=GRID, intensity="magnitude"),
    min_confidence=0.8,
    target_error=0.05,
    typical_projections={
        name: PackedArray.pack(np.full((24, 16, 1), level))
        for name, level in zip(CLASSES, (0.4, 0.6), strict=True)
    },
    simulated=False,
    provenance=Provenance(
        recipe=MARKUP,
        members=5,
        training_counts=dict.fromkeys(CLASSES, 10),
        **dict.fromkeys(("accuracy", "balanced_accuracy", "macro_auc")),
    ),
)


def answer(path="scan-1.nii", seed=0, **changes):
    """Evidence for the class lies left, front and high; evidence against it on the right."""
    attribution = np.zeros(GRID.shape, np.float32)
    attribution[2:6, 15:21, 9:14], attribution[14:18, 15:21, 9:14] = 1e-3, -1e-3
    attribution[4, 18, 11] *= 1.01
    volume = np.random.default_rng(seed).random(GRID.shape, np.float32)
    usual = Prediction(
        path,
        "ok",
        "",
        SCRIPT,
        dict(zip(CLASSES, (0.99999, 0.00001), strict=True)),
        unlikeness=0.5,
        projection=np.full((24, 16, 1), 0.45),
        volume=volume,
        picture=Picture(volume, GRID),
        attribution=attribution,
    )
    return replace(usual, **changes)


def write(folder, *answers, card=CARD):
    passed = list(with_patient_pages(iter(answers), card, folder, SILENT))
    assert list(map(id, passed)) == list(map(id, answers))
    return sorted(folder.glob("*.html"))
