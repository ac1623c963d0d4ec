"""The default recipe against the baselines, on the same folds, with paired intervals.

    python -m benchmarks.methods WORK --templates FILE FILE FILE [--stroke PREPARED]

Each real FDG template gets two cohorts of 257 at 4 mm, one with ordinary and one with harder
anatomy, from seeds that were not used in design. Only the folds are fitted, since the rest of a
study changes no prediction. WORK keeps them, so the command can be run again to go on.
"""

import argparse
from itertools import product
from pathlib import Path

import numpy as np
from scipy.special import softmax

from data_tools.records.index import INDEX_FILE
from data_tools.simulator import PAPER_COUNTS, simulate
from dpnn_tf import api
from dpnn_tf.study import statistics
from dpnn_tf.study.recipes import comparison_plans
from dpnn_tf.training.scans import class_indices
from serving.runtime import load_tensorflow

FIRST_SEED = 2000
WARPS_MM = (1.0, 2.5)


def simulated_data(folder, seed, template, warp_mm):
    if (folder / "data" / INDEX_FILE).exists():
        return api.open_data(folder / "data")
    folder.mkdir(parents=True, exist_ok=True)
    sheet = simulate(
        folder / "cohort", PAPER_COUNTS, seed=seed, voxel_mm=4, template=template, warp_mm=warp_mm
    )
    return api.prepare(sheet, folder / "data", config="demo", overrides=["data.drop_refused=true"])


def resampled_scores(data, methods, recipe, folder, score):
    """Give each method's out-of-fold score, and then its score in each resample of the subjects."""
    from dpnn_tf.study.cross_validation import fit_folds
    from dpnn_tf.study.splits import make_folds

    scores = {}
    for name, plan in comparison_plans(data.folder, methods, recipe, ()).items():
        (folder / name).mkdir(parents=True, exist_ok=True)
        folds = make_folds(data.index, plan.config.study)
        results = fit_folds(plan.entry.load()(data, plan.config, folder / name), folds)
        logits = {}
        for fold, result in zip(folds, results, strict=True):
            logits.update(zip(fold.test, result.test_logits / result.temperature, strict=True))
        scores[name] = resampled(data, softmax([logits[s] for s in data.index.labelled], 1), score)
    return scores


def resampled(data, probabilities, score):
    scans = data.index.labelled
    weights = statistics.bootstrap_weights([scan.person for scan in scans])
    return score(probabilities, class_indices(scans, data.index.classes), weights)


def balanced_error(*arguments):
    return 100 * (1 - statistics.balanced_accuracy(*arguments))


def report(title, scores, digits):
    print(title)
    for name, values in scores.items():
        line = f"  {name:16}{values[0]:7.{digits}f}"
        if name != "default":
            gap = values - scores["default"]
            low, high = np.nanquantile(gap[1:], [0.025, 0.975])
            line += (
                f"  minus default {gap[0]:+.{digits}f} ({low:+.{digits}f} to {high:+.{digits}f})"
            )
        print(line, flush=True)


def compare_on_templates(work, templates, methods):
    rng, cohorts = np.random.default_rng(0), []
    for seed, (template, warp_mm) in enumerate(product(templates, WARPS_MM), start=FIRST_SEED):
        folder = work / f"seed-{seed}"
        data = simulated_data(folder, seed, template, warp_mm)
        errors = resampled_scores(data, methods, "default", folder, balanced_error)
        title = f"Balanced error in %: {template.parent.name}, warp {warp_mm} mm, seed {seed}"
        report(f"{title}, {len(data.index.labelled)} scans", errors, 1)
        # Cohorts of one size get the same draws, which would tie their resamples together.
        order = np.r_[0, 1 + rng.permutation(statistics.RESAMPLES)]
        cohorts.append({name: values[order] for name, values in errors.items()})
    means = {name: np.mean([each[name] for each in cohorts], axis=0) for name in cohorts[0]}
    report(f"Mean of the {len(cohorts)} cohorts", means, 1)


def compare_on_stroke(work, prepared):
    data, methods = api.open_data(prepared), ["default", "ssm-pca", "tensor-svm"]
    areas = resampled_scores(data, methods, "generic", work / "stroke", statistics.macro_auc)
    volumes = [data.read(scan).volume for scan in data.index.labelled]
    sizes = np.array([volume.sum() / (volume.max() or 1) for volume in volumes])
    signs = [1 if name == "major" else -1 for name in data.index.classes]
    areas["lesion volume"] = resampled(data, np.outer(sizes, signs), statistics.macro_auc)
    report("AUC on the stroke cohort", areas, 3)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("work", type=Path)
    parser.add_argument("--templates", type=Path, nargs="+")
    parser.add_argument("--methods", default="default,ssm-pca,regions,tensor-svm")
    parser.add_argument("--stroke", type=Path, help="the stroke cohort, prepared as generic")
    arguments = parser.parse_args()
    load_tensorflow()
    if arguments.templates:
        compare_on_templates(arguments.work, arguments.templates, arguments.methods)
    if arguments.stroke:
        compare_on_stroke(arguments.work, arguments.stroke)


if __name__ == "__main__":
    main()
