"""Whether attribution falls where the simulator changed the brain, and owes that to the weights."""

from dataclasses import replace

import numpy as np

from data_tools.base.progress import SILENT
from data_tools.records.index import PreparedData
from data_tools.simulator.anatomy import anatomy_on
from data_tools.simulator.diseases import CHANGE_PERCENT
from dpnn_tf.config import load_config
from dpnn_tf.methods.folds import FoldResult
from dpnn_tf.study.maps import StudyMaps
from dpnn_tf.study.predictions import read_predictions
from dpnn_tf.study.splits import make_folds
from serving.runtime import load_tensorflow


def lowered_by(pattern):
    return {region for region, change in CHANGE_PERCENT[pattern].items() if change <= -8}


CHANGED = {"MSA": lowered_by("MSA-P") | lowered_by("MSA-C"), "PSP": lowered_by("PSP")}
"""The regions that each disease lowers by 8% or more. PD has none."""
SHUFFLES = 16
"""One shuffle's density is a random draw, which can be as large as a small model's trained one."""


def densities(maps, index):
    """A class's mean attribution in its changed regions, over its mean size in the other regions.

    The numerator keeps its sign, so evidence against the class does not count for it.
    """
    anatomy, ratios = anatomy_on(index.preprocessing.grid), {}
    for name, regions in CHANGED.items():
        attribution = maps.classes[index.classes.index(name)]["attribution"]
        changed = anatomy.mask(*regions)
        rest = np.abs(attribution[anatomy.mask() & ~changed])
        ratios[name] = round(float(attribution[changed].mean() / rest.mean()), 1)
    return ratios


def shuffled(result, rng):
    """Shuffle each array of the compression and classification parts."""
    learnt = {name: w for name, w in result.weights.items() if "front_end" not in name}
    permuted = {name: rng.permuted(weights) for name, weights in learnt.items()}
    return replace(result, weights=result.weights | permuted)


def trained_and_randomised(data_folder, run):
    """The run's densities, and their mean over `SHUFFLES` shuffles of its weights."""
    load_tensorflow()
    from dpnn_tf.study.attribution import held_out_maps
    from tests.dpnn_tf.networks import build_network

    data, config = PreparedData.open(data_folder), load_config(run / "config.yaml")
    folds, table = make_folds(data.index, config.study), read_predictions(run)
    results = [FoldResult.load(run / "folds" / f"{fold.name}.npz") for fold in folds]
    network = build_network(config.network, data.index.preprocessing, len(data.index.classes))
    rng, drawn = np.random.default_rng(0), []
    for _ in range(SHUFFLES):
        members = [(f, shuffled(result, rng)) for f, result in zip(folds, results, strict=True)]
        drawn.append(densities(held_out_maps(data, network, members, table, SILENT), data.index))
    randomised = {name: round(float(np.mean([d[name] for d in drawn])), 1) for name in CHANGED}
    return densities(StudyMaps.load(run), data.index), randomised
