"""What a study's exported model says about itself."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from data_tools.base.parallel import ordered_map
from data_tools.base.privacy import MIN_SUBJECTS_PER_GROUP
from data_tools.base.schema import PackedArray
from data_tools.cohort import is_control
from data_tools.norms.normal_range import LEAST_CONTROLS
from data_tools.norms.regional import RegionalNorms
from data_tools.norms.uptake import regional_uptake
from data_tools.records.index import PreparedData, ScanEntry
from dpnn_tf.methods.interface import Method
from dpnn_tf.study.deciding import people_of
from dpnn_tf.study.maps import StudyMaps
from dpnn_tf.study.metrics import Metrics
from serving.card import ModelCard, Provenance, RegionalRange
from serving.export.decision import DecisionRule


def model_card(method: Method, members: int, rule: DecisionRule, metrics: Metrics) -> ModelCard:
    """Describe a trained method by aggregates alone."""
    norms = regional_norms(method.data)
    index, maps = method.data.index, StudyMaps.load(method.folder)
    people = Counter(scan.diagnosis for scan in _one_scan_each(index.labelled))
    other_people = len(set(people_of(index.others)))
    learns_others = index.preprocessing.modality == "fdg" and other_people >= MIN_SUBJECTS_PER_GROUP
    return ModelCard(
        classes=index.classes,
        preprocessing=index.preprocessing,
        min_confidence=rule.threshold.confidence,
        target_error=rule.threshold.target_error,
        attainable_error=rule.threshold.attainable_error,
        equal_prior=method.equal_prior,
        other_examples=other_people if learns_others else 0,
        typical_projections={
            index.classes[label]: PackedArray.pack(means["projection"])
            for label, means in maps.classes.items()
            if people[index.classes[label]] >= MIN_SUBJECTS_PER_GROUP
        },
        norms=norms,
        regional_ranges={} if norms else regional_ranges(method.data),
        simulated=index.simulated,
        provenance=Provenance(
            recipe=method.config.name,
            members=members,
            training_counts=index.counts,
            **metrics.model_dump(include={"accuracy", "balanced_accuracy", "macro_auc"}),
        ),
    )


def regional_norms(data: PreparedData) -> RegionalNorms | None:
    """Fit norms to an FDG cohort's healthy controls, if it has enough.

    Covariates never reach an export, so the norms have no term for age.
    """
    controls = _one_scan_each(_controls(data))
    if data.index.preprocessing.modality != "fdg" or len(controls) < LEAST_CONTROLS:
        return None
    return RegionalNorms.fit(_regional_uptakes(data, controls), [None] * len(controls))


def regional_ranges(data: PreparedData) -> dict[str, RegionalRange]:
    """Sum up the regional uptake of each FDG class, and of the controls, but of no small group."""
    index = data.index
    if index.preprocessing.modality != "fdg":
        return {}
    ranges = {}
    candidates = [*index.labelled, *_controls(data)]
    for name in dict.fromkeys([*index.classes, *(str(scan.diagnosis) for scan in candidates)]):
        scans = _one_scan_each([scan for scan in candidates if scan.diagnosis == name])
        if len(scans) >= MIN_SUBJECTS_PER_GROUP:
            uptakes = _regional_uptakes(data, scans)
            mean, sd = np.round([uptakes.mean(axis=0), uptakes.std(axis=0, ddof=1)], 4).tolist()
            ranges[name] = RegionalRange(people=len(scans), mean=mean, sd=sd)
    return ranges


def _controls(data: PreparedData) -> list[ScanEntry]:
    diagnosed = data.index.labelled + data.index.others
    return [scan for scan in diagnosed if is_control(str(scan.diagnosis), data.index.settings)]


def _one_scan_each(scans: Sequence[ScanEntry]) -> list[ScanEntry]:
    first_of: dict[str, ScanEntry] = {}
    for scan in scans:
        first_of.setdefault(scan.person, scan)
    return list(first_of.values())


def _regional_uptakes(data: PreparedData, scans: Sequence[ScanEntry]) -> np.ndarray:
    grid = data.index.preprocessing.grid
    uptakes = ordered_map(lambda scan: regional_uptake(data.read(scan).volume, grid), scans)
    return np.array(list(uptakes))
