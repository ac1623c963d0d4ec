"""A model at other hospitals: train on people simulated on each real template, test on the rest.

    python -m benchmarks.hospitals TEMPLATE... --work DIR [--seed 1000] [--voxel-mm 2]

The same fresh people are scanned at every centre. Cohorts and runs are kept in DIR and reused.
"""

import argparse
from dataclasses import replace
from itertools import permutations
from pathlib import Path

import numpy as np
import pandas as pd

from data_tools.base.findings import RefusalError
from data_tools.scan.preprocess import preprocess
from data_tools.simulator import PAPER_COUNTS, simulate
from dpnn_tf import api
from serving.runtime import load_tensorflow

OTHERS = ("HC", "AD", "FTD", "CBD")
COHORTS = {
    "training": (PAPER_COUNTS | dict.fromkeys(OTHERS, 20), 200),
    "test": ({name: 2 * n for name, n in PAPER_COUNTS.items()} | dict.fromkeys(OTHERS, 40), 0),
    "local": ({"PD": 72, "MSA": 36, "PSP": 16, "HC": 60}, 0),
}
USUAL = {"PD": 16, "MSA": 11, "PSP": 3}
SAMPLES = {
    "30 labelled": (USUAL, True),
    "30 unlabelled": (USUAL, False),
    "30 unlabelled, 24 PD": ({"PD": 24, "MSA": 4, "PSP": 2}, False),
    "30 unlabelled, 24 MSA": ({"PD": 4, "MSA": 24, "PSP": 2}, False),
    "30 healthy": ({"HC": 30}, True),
    "30 healthy, none in training": ({"HC": 30}, True),
    "15 labelled": ({"PD": 8, "MSA": 5, "PSP": 2}, True),
}


def prepared(template, cohort, seed, options):
    folder = options.work / f"{template.parent.name}-{cohort}"
    if not (folder / "data" / "index.json").exists():
        counts, pool = COHORTS[cohort]
        sheet = simulate(
            folder / "scans", counts, pool, seed, voxel_mm=options.voxel_mm, template=template
        )
        settings = {"data.classes": list(PAPER_COUNTS), "data.voxel_mm": options.voxel_mm}
        unlabelled = sheet.with_name("unlabelled") if pool else None
        api.prepare(sheet, folder / "data", unlabelled=unlabelled, overrides=settings)
    return api.open_data(folder / "data")


def answers(parts, volumes):
    """Run the export's own guards, network and rule, without saving it for each adaptation."""
    import tensorflow as tf

    @tf.function(input_signature=[tf.TensorSpec([None, *volumes.shape[1:]])], autograph=False)
    def decide(batch):
        scaled, features = parts.admit(batch)
        return parts.rule.decide(tf.nn.softmax(parts.forward(scaled)["logits"]), features)

    rows = [pd.DataFrame(decide(volumes[at : at + 8])) for at in range(0, len(volumes), 8)]
    table = pd.concat(rows, ignore_index=True)
    return table.assign(
        predicted=table["predicted"].str.decode("utf-8"), ok=table["status"] == b"ok"
    )


def scores(parts, data, scans):
    table = answers(parts, np.array([data.read(scan).volume for scan in scans]))
    diagnoses = np.array([scan.diagnosis for scan in scans])
    right, ok = table["predicted"] == diagnoses, table["ok"]
    return {
        "balanced accuracy": right.groupby(diagnoses).mean().mean(),
        "answered": ok.mean(),
        "right when answered": right[ok].mean(),
        "ok but wrong": (ok & ~right).mean(),
        "declined by the gate": (table["unlikeness"] > 1).mean(),
    }


def others_given_a_class(parts, data):
    others = data.index.others
    ok = answers(parts, np.array([data.read(scan).volume for scan in others]))["ok"]
    return {**ok.groupby(np.array([scan.diagnosis for scan in others])).mean(), "pooled": ok.mean()}


def adapted(parts, local, sample, rng):
    from serving.export.adaptation import HEALTHY, UNLABELLED, adapt_parts

    counts, is_labelled = SAMPLES[sample]
    label_of = {name: at for at, name in enumerate(parts.card.classes)} | {"HC": HEALTHY}
    scans = []
    for name, count in counts.items():
        group = [scan for scan in local.index.cohort if scan.diagnosis == name]
        scans += [group[at] for at in rng.choice(len(group), count, replace=False)]
    labels = [label_of[scan.diagnosis] if is_labelled else UNLABELLED for scan in scans]
    if sample.endswith("none in training"):
        parts = replace(parts, statistics=replace(parts.statistics, healthy_mean=np.zeros(0)))
    volumes = [local.read(scan).volume for scan in scans]
    return adapt_parts(parts, volumes, np.array(labels), sample).parts


def show(title, rows):
    print(f"\n{title}\n{(100 * pd.DataFrame(rows).T).round(1).to_string()}", flush=True)


def main(options):
    load_tensorflow()
    from serving.export.saved_model import load_parts

    models, tests, locals_, at_home, others = {}, {}, {}, {}, {}
    for number, template in enumerate(options.templates):
        name = template.parent.name
        training = prepared(template, "training", options.seed + 10 + number, options)
        tests[name] = test = prepared(template, "test", options.seed, options)
        locals_[name] = prepared(template, "local", options.seed + 20 + number, options)
        run = api.train(training.folder, training.folder.with_name("run")).folder
        taught = load_parts(run / "model" / "1")
        # The examples change nothing but this, so the model without them needs no training.
        plain = replace(taught, gate=replace(taught.gate, other_means=taught.gate.other_means[:0]))
        models[name] = plain
        for kind, parts in {"no examples": plain, "20 of each": taught}.items():
            at_home[name, kind] = scores(parts, test, test.index.labelled)
            others[name, kind] = others_given_a_class(parts, test)
    show("At home, in %", at_home)
    show("Other groups given a class, in %", others)

    rng, away = np.random.default_rng(options.seed), []
    for home, new in permutations(options.templates, 2):
        parts, test = models[home.parent.name], tests[new.parent.name]
        pair = {"from": home.parent.name, "to": new.parent.name}
        itself = answers(parts, preprocess(new, parts.card.preprocessing).volume[None]).iloc[0]
        print(pair, f"the template itself: {itself.status}, unlikeness {itself.unlikeness:.1f}")
        away.append(pair | {"sample": "unadapted"} | scores(parts, test, test.index.labelled))
        for sample in [*SAMPLES] * options.draws:
            try:
                fitted = adapted(parts, locals_[new.parent.name], sample, rng)
            except RefusalError as error:
                print(pair, error)
            else:
                away.append(pair | {"sample": sample} | scores(fitted, test, test.index.labelled))
    table = pd.DataFrame(away).set_index(["sample", "from", "to"])
    table.to_csv(options.work / "away.csv")
    show("At the other centres, in %: means", table.groupby("sample", sort=False).mean().T)
    show("The lowest single trial", table.groupby("sample", sort=False).min().T)
    show("The highest single trial", table.groupby("sample", sort=False).max().T)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("templates", nargs="+", type=Path)
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--seed", type=int, default=1000)
    parser.add_argument("--voxel-mm", type=float, default=2.0)
    parser.add_argument("--draws", type=int, default=3)
    main(parser.parse_args())
