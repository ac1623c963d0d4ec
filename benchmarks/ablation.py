"""What each part of the default recipe is worth, and how the recipe fares on other cohorts.

Cross-validation on 257 scans is too noisy to show a point or two. Here every variant is trained on
the same few draws of training scans, and tested on all the rest. Scans are made at 4 mm.
"""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import ndimage

from data_tools.base.parallel import one_blas_thread
from data_tools.simulator import PAPER_COUNTS, SCANNERS, Simulator, simulate
from dpnn_tf import api
from dpnn_tf.config import StudySettings, load_config
from dpnn_tf.methods.table import METHODS, Plan
from dpnn_tf.study.splits import make_folds
from dpnn_tf.study.statistics import balanced_accuracy
from dpnn_tf.training.scans import class_indices
from serving.runtime import load_tensorflow

BASELINES = [name for name, entry in METHODS.items() if not entry.is_network]
SEED, DRAWS, POOL = 500, 3, 500
COUNTS = {name: 6 * count for name, count in PAPER_COUNTS.items()}
USUAL = {"PD": 109, "MSA": 73, "PSP": 24}
"""The training set of one of five folds of the paper's cohort."""

ABLATIONS = (
    "network.realign=false",
    "network.asymmetry=1",
    "network.emphasis=0",
    "network.whitening=false",
    "network.whitened_patterns=5",
    "network.maps=1",
    "pretraining.loss=none",
    "pretraining.loss=mse",
    "finetuning.compression_rate=0",
    "finetuning.balance_classes=false",
)
SITUATIONS = {
    "206 training scans": (USUAL, True),
    "no unlabelled pool": (USUAL, False),
    "48 training scans, no pool": ({"PD": 24, "MSA": 16, "PSP": 8}, False),
    "800 training scans": ({"PD": 424, "MSA": 283, "PSP": 93}, True),
    "a class of 6": (USUAL | {"PSP": 6}, True),
}


def simulate_unlike(out):
    """Other anatomy and other diseases: each lowers three small spots, one of them on one side."""
    simulator, rng = Simulator(voxel_mm=4), np.random.default_rng(SEED)
    tissue = simulator.anatomy.uptake
    anatomy = 1.5 * ndimage.shift(tissue, (0, 0.5, -0.5), order=1, mode="nearest") ** 0.7
    voxels, grey = np.indices(tissue.shape).T, np.argwhere(tissue > 3)

    def pattern():
        spots = [np.exp(-np.square(voxels - at).sum(-1) / 12).T for at in rng.choice(grey, 3)]
        return spots[0] + sum(spot + spot[::-1] for spot in spots[1:])

    patterns, rows = {name: pattern() for name in COUNTS}, []
    (out / "unlabelled").mkdir(parents=True)
    for number, name in enumerate([*np.repeat(list(COUNTS), list(COUNTS.values())), *[""] * POOL]):
        change = (
            0.12 * np.clip(rng.normal(1, 0.4), 0.2, 2) * (patterns[name] if name else pattern())
        )
        path = f"s{number}.nii" if name else f"unlabelled/u{number}.nii"
        uptake = (anatomy * (1 - change)).astype(np.float32)
        simulator.image(uptake, rng, SCANNERS[number % 2]).to_filename(out / path)
        rows += [(f"s{number}", path, name)] if name else []
    pd.DataFrame(rows, columns=["subject", "path", "diagnosis"]).to_csv(out / "labels.csv")
    return out / "labels.csv"


def draws(index, counts, with_pool, inner_splits):
    """Folds whose training scans are drawn afresh, split as the product splits them."""
    for draw in range(DRAWS):
        order = np.random.default_rng(draw).permutation(len(index.labelled))
        wanted, marked = dict(counts), []
        for scan in (index.labelled[at] for at in order):
            wanted[scan.diagnosis] -= 1
            marked.append(scan.model_copy(update={"fold": "12"[wanted[scan.diagnosis] >= 0]}))
        changed = {"labelled": tuple(marked), "unlabelled": index.unlabelled * with_pool}
        fold = make_folds(index.model_copy(update=changed), StudySettings())[0]
        name = f"draw-{draw}"
        pretraining = fold.pretraining if with_pool else replace(fold.pretraining, name=name)
        yield replace(fold, name=name, inner=fold.inner[:inner_splits], pretraining=pretraining)


def balanced_error(data, method, counts=USUAL, with_pool=True, overrides=()):
    scores = []
    with one_blas_thread(), tempfile.TemporaryDirectory() as scratch:
        if method in BASELINES:
            plan, inner_splits = Plan(load_config(), baseline=method), None
        else:
            # A network's inner splits serve only calibration, which changes no prediction.
            plan, inner_splits = Plan(load_config(method, overrides)), 1
        learner = plan.entry.load()(data, plan.config, Path(scratch))
        for fold in draws(data.index, counts, with_pool, inner_splits):
            logits, labels = (
                learner.fit(fold).test_logits,
                class_indices(fold.test, data.index.classes),
            )
            scores.append(balanced_accuracy(logits, labels, np.ones((1, len(labels)))))
    return f"{100 * (1 - np.mean(scores)):.1f}"


def main(cohorts):
    load_tensorflow()
    makers = {
        "simulator": lambda out: simulate(out, COUNTS, POOL, SEED, voxel_mm=4),
        "unlike": simulate_unlike,
    }
    for cohort in cohorts or makers:
        with tempfile.TemporaryDirectory() as scratch:
            sheet = makers[cohort](Path(scratch, "cohort"))
            pool = sheet.with_name("unlabelled")
            data = api.prepare(sheet, Path(scratch, "data"), unlabelled=pool, config="demo")
            print(f"Balanced error in %, on the {cohort} cohort")
            for situation, arguments in SITUATIONS.items():
                errors = {m: balanced_error(data, m, *arguments) for m in ("default", *BASELINES)}
                print(f"  {situation:34}", errors, flush=True)
            for override in ABLATIONS:
                error = balanced_error(data, "default", overrides=[override])
                print(f"  {override:34}", error, flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
