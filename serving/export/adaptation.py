"""Fitting a model to another hospital, from its export and that hospital's scans alone.

Each new scan is multiplied, voxel by voxel, by the smoothed ratio of the mean that these people
would have had at home to the mean that they have here. The network itself does not change.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import tensorflow as tf

from data_tools.base.findings import refusal
from data_tools.scan.filters import blur
from serving.card import Adaptation
from serving.export.class_mix import UNLABELLED, ClassMix, estimate_mix
from serving.export.gates.regions import RegionalGate
from serving.export.saved_model import Expectation
from serving.export.signatures import ModelParts

HEALTHY = -2
"""The label of a healthy control, in a model that has no class for them."""
FEWEST_PEOPLE = 15
MOST_DOUBT = 0.2
"""A class's share of the scans must be known to within this standard deviation."""
SMOOTHING_MM = 1.0
"""The standard deviation of the Gaussian that smooths both means. More would leave a difference
in sharpness uncorrected."""

_FAR_OUT = 1.5
"""A scan that is this many times the gate's limit from its class would spoil the mean."""
_MOST_WIDENING = np.array([2.0, 1.3, 1.3])
"""Of each of the gate's limits. The first level is that of the layers, which judges no disease."""
_TOO_VARIED = 1.2 * _MOST_WIDENING
_PATTERN_SMOOTHING_MM = 4.0
_SCANS_AT_ONCE = 8


@dataclass(frozen=True)
class Adapted:
    parts: ModelParts
    expectation: Expectation
    outliers: np.ndarray
    """Boolean: the scans that were left out as unlike the others."""
    remarks: tuple[str, ...]


@dataclass(frozen=True)
class _Fit:
    parts: ModelParts
    mix: ClassMix | None
    logits: np.ndarray
    distances: np.ndarray
    """``[scans, levels]``: the gate's distances, for all the scans once corrected."""


def adapt_parts(
    parts: ModelParts, volumes: Sequence[np.ndarray], labels: np.ndarray, where: object
) -> Adapted:
    """Adapt an FDG model to one preprocessed volume of each person.

    A label is a class's index, `UNLABELLED` or `HEALTHY`. Raises `RefusalError` if the scans are
    too few, too varied, or do not show their mix of diseases.
    """
    gate = parts.gate
    assert isinstance(gate, RegionalGate)
    used = np.ones(len(labels), bool)
    refuse_too_few(used.sum(), where)
    fit = _fit(parts, volumes, labels, used)
    scatter = np.maximum(np.median(fit.distances, axis=0) / gate.typical, 1)
    outliers = (fit.distances > _FAR_OUT * scatter * gate.limits[:-1]).any(axis=1)
    if outliers.any():
        used = ~outliers
        refuse_too_few(used.sum(), where)
        fit = _fit(parts, volumes, labels, used)
        scatter = np.maximum(np.median(fit.distances[used], axis=0) / gate.typical, 1)
    _refuse_unsound(fit, scatter, where)

    classes, kept = parts.card.classes, labels[used]
    shares = dict(zip(classes, fit.mix.shares.round(2).tolist(), strict=True)) if fit.mix else {}
    adaptation = Adaptation(
        people=len(kept),
        labelled=np.count_nonzero(kept >= 0),
        healthy=np.count_nonzero(kept == HEALTHY),
        shares=shares,
        limit_factors=(*np.minimum(scatter, _MOST_WIDENING).round(2).tolist(), 1.0),
    )
    card = parts.card.model_copy(update={"adaptation": adaptation})
    expectation = Expectation(np.array(volumes[:2], np.float32), fit.logits[:2])
    return Adapted(replace(fit.parts, card=card), expectation, outliers, _remarks(fit, kept))


def refuse_too_few(people: int, where: object) -> None:
    """Refuse a sample that is too small to adapt a model with."""
    if people < FEWEST_PEOPLE:
        raise refusal(
            where,
            f"It has usable scans of {people} people, too few to tell the hospital from the "
            f"patients: at least {FEWEST_PEOPLE} are needed.",
            "Add scans from the same scanner. About 30 work well, and they need no diagnosis.",
        )


def _fit(
    parts: ModelParts, volumes: Sequence[np.ndarray], labels: np.ndarray, used: np.ndarray
) -> _Fit:
    statistics = parts.statistics
    class_means = statistics.class_means.astype(np.float32)
    patients = np.flatnonzero(used & (labels != HEALTHY))
    controls = np.flatnonzero(used & (labels == HEALTHY))
    if len(patients) >= FEWEST_PEOPLE and not statistics.healthy_mean.size:
        controls = controls[:0]  # Their expected mean would only be a guess.

    local, expected, mix = np.zeros_like(statistics.mean), np.zeros_like(statistics.mean), None
    if len(patients):
        local += _sum(volumes, patients)
        rough = _corrected(parts, local / len(patients), statistics.mean)
        logits, _ = _score(rough, [volumes[at] for at in patients.tolist()])
        mix = estimate_mix(
            logits, labels[patients], statistics.logit_means, statistics.logit_covariances
        )
        expected += len(patients) * np.tensordot(mix.weights, class_means, 1)
    if len(controls):
        local += _sum(volumes, controls)
        expected += len(controls) * _healthy_mean(parts)
    corrected = _corrected(parts, local, expected)
    return _Fit(corrected, mix, *_score(corrected, volumes))


def _sum(volumes: Sequence[np.ndarray], positions: np.ndarray) -> np.ndarray:
    total = np.zeros(volumes[0].shape, np.float32)
    for position in positions:
        total += volumes[position]
    return total


def _healthy_mean(parts: ModelParts) -> np.ndarray:
    """Give the training controls' mean, or else the least affected class in every place.

    These diseases lower uptake, so that is the nearest that the classes come to health. They are
    first scaled to agree where they differ least.
    """
    statistics = parts.statistics
    if statistics.healthy_mean.size:
        return statistics.healthy_mean.astype(np.float32)
    sigma_voxels = _PATTERN_SMOOTHING_MM / parts.card.preprocessing.grid.voxel_mm
    means = blur(statistics.class_means.astype(np.float32), sigma_voxels)
    cohort = blur(statistics.mean, sigma_voxels)
    brain = cohort > 0.5 * np.median(cohort[cohort > 0.1 * cohort.max()])
    ratios = means[:, brain] / cohort[brain]
    ratios /= np.median(ratios, axis=1, keepdims=True)
    healthy = statistics.mean.copy()
    healthy[brain] *= ratios.max(axis=0)
    return healthy


def _corrected(parts: ModelParts, local: np.ndarray, expected: np.ndarray) -> ModelParts:
    sigma_voxels = SMOOTHING_MM / parts.card.preprocessing.grid.voxel_mm
    inside = parts.statistics.mean != 0
    here, at_home = blur(local * inside, sigma_voxels), blur(expected, sigma_voxels)
    # The floors keep the ratio finite where there is hardly any uptake.
    ratio = (at_home + 0.01 * at_home.max()) / (here + 0.01 * here.max())
    return replace(parts, correction=(inside * ratio).astype(np.float32))


def _score(parts: ModelParts, volumes: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Give the logits, and the gate's distances from each scan's likeliest class."""
    logits, distances = [], []
    for start in range(0, len(volumes), _SCANS_AT_ONCE):
        batch = np.array(volumes[start : start + _SCANS_AT_ONCE], np.float32)
        scaled, features = parts.admit(tf.constant(batch))
        logits.append(parts.forward(scaled)["logits"])
        distances.append(parts.gate.distances(features, tf.argmax(logits[-1], axis=1))[:, :-1])
    return np.concatenate(logits), np.concatenate(distances)


def _refuse_unsound(fit: _Fit, scatter: np.ndarray, where: object) -> None:
    if (scatter > _TOO_VARIED).any():
        raise refusal(
            where,
            f"Even once corrected, these scans scatter {scatter.max():.1f} times as widely as the "
            "training scans did, so no one correction fits them.",
            "Give the scans of one scanner and one reconstruction, and adapt to each apart.",
        )
    if fit.mix and fit.mix.doubt > MOST_DOUBT:
        raise refusal(
            where,
            "The mix of diseases cannot be estimated from these scans, which may nearly all be of "
            "one. A wrong mix would tilt every answer.",
            "Give a sheet with the diagnosis of at least some of them, or add more scans.",
        )


def _remarks(fit: _Fit, labels: np.ndarray) -> tuple[str, ...]:
    remarks = []
    if fit.mix and (labels == UNLABELLED).any():
        pairs = zip(fit.parts.card.classes, fit.mix.shares, strict=True)
        shares = ", ".join(f"{name} {share:.0%}" for name, share in pairs)
        remarks.append(
            f"The mix of diseases was estimated as {shares}, each give or take "
            f"{100 * fit.mix.doubt:.0f} points. If you know it to be otherwise, label the scans."
        )
    if (labels == HEALTHY).any() and not fit.parts.statistics.healthy_mean.size:
        if np.count_nonzero(labels != HEALTHY) >= FEWEST_PEOPLE:
            remarks.append("The model has seen no healthy people, so only the patients were used.")
        else:
            remarks.append(
                "The model has seen no healthy people, so their uptake at home was inferred from "
                "the classes. Patients' scans give a better fit."
            )
    return tuple(remarks)
