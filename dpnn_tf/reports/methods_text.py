"""The methods section, from what a study saved about itself."""

from collections.abc import Mapping

import pandas as pd

from data_tools.base.tables import read_table
from dpnn_tf.config import CONFIG_FILE, load_config
from dpnn_tf.methods.circumstances import Circumstances
from dpnn_tf.methods.table import Plan
from dpnn_tf.reports.cohort_tables import flow_of
from dpnn_tf.reports.table_cells import listed
from dpnn_tf.study.confounding import OUTSIDE_FOLDS
from dpnn_tf.study.description import HISTORY_FILE, StudyDescription
from dpnn_tf.study.results import Study
from dpnn_tf.study.statistics import RESAMPLES
from dpnn_tf.wording import counted
from serving.export.threshold import BOUND_CONFIDENCE

_TEMPLATES = {
    "built-in": "a template made of the ICBM152 grey and white matter maps at an uptake of 4:1",
    "user": "an FDG template of our own, itself registered to the ICBM152 tissue maps",
    "cohort": "the mean of the training cohort's aligned scans",
}
_INTENSITIES = {
    "global_mean": "divided by their global mean, the mean of the voxels above an eighth of the "
    "overall mean",
    "magnitude": "divided by the global mean of their absolute values",
    "none": "left at their own intensities",
}
_GATES = {
    "fdg": "its tissue contrast or regional uptake was unlike that of its likeliest class, by "
    "Mahalanobis distance",
    "generic": "it was unlike the training scans, overall or in one region",
}


def methods_text(studies: Mapping[str, Study]) -> list[tuple[str, str]]:
    """Write each paragraph, with its heading. The first study stands for what all share."""
    study = next(iter(studies.values()))
    description = study.description
    paragraphs = [("Participants", _participants(study)), ("Images", _images(description))]
    if description.modality == "fdg" and description.context:
        paragraphs.append(("Quality control", _quality(description.context.quality_limits)))
    if study.is_evaluation:
        paragraphs += [(f"Model “{name}”", _evaluated(each)) for name, each in studies.items()]
    else:
        paragraphs.append(("Validation", _validation(study)))
        paragraphs += [(f"Method “{name}”", _trained(each)) for name, each in studies.items()]
        paragraphs.append(("Answers", _answers(studies)))
    paragraphs.append(("Statistics", _statistics(study, compared=len(studies) > 1)))
    return [*paragraphs, ("Software", _software(description))]


def read_history(study: Study) -> pd.DataFrame:
    """Read history.csv. It is empty for a study that trained no network."""
    file = study.folder / HISTORY_FILE
    return read_table(file, ["job"]) if file.exists() else pd.DataFrame({"job": []}, dtype=str)


def _participants(study: Study) -> str:
    description, scored = study.description, study.scored
    kind = "FDG-PET scan" if description.modality == "fdg" else "scan"
    counts = [f"{(scored['diagnosis'] == name).sum()} {name}" for name in description.classes]
    subjects = counted(scored["person"].nunique(), "subject")
    text = f"We scored {counted(len(scored), kind)} of {subjects} ({listed(counts)} scans)."
    if left_out := flow_of(study).left_out:
        reasons = [f"{count} ({reason})" for reason, count in left_out.items()]
        text += f" Not scored were {listed(reasons)}."
    if description.simulated:
        which = "training data or the cohort" if study.is_evaluation else "data"
        text += f" The {which} was simulated."
    return text


def _images(description: StudyDescription) -> str:
    context, grid, sentences = description.context, description.grid, []
    if description.modality == "fdg" and context and context.all_registered:
        sentences.append(
            "Every scan was registered to MNI space with twelve affine parameters and no MRI. "
            f"The target was {_TEMPLATES[context.template]}."
        )
    elif description.modality == "fdg":
        sentences.append("Any scan that was not in MNI space was registered to it affinely.")
    size = " \N{MULTIPLICATION SIGN} ".join(map(str, grid.shape))
    steps = [f"resampled to {size} voxels of {grid.voxel_mm:g} mm"]
    if context and context.masks_brain:
        steps.append("set to zero outside a brain mask")
    steps.append(_INTENSITIES[description.intensity])
    sentences.append(f"Scans were {listed(steps)}. The model was given no covariate.")
    return " ".join(sentences)


def _quality(limits: Mapping[str, tuple[float | None, float | None]]) -> str:
    most = [f"{name.split('_')[0]} {high:g}" for name, (_, high) in limits.items() if high]
    least = [f"{name} below {low:g}" for name, (low, _) in limits.items() if low]
    ratios = listed(most).replace("white", "white matter")
    return (
        "The same automatic checks applied to every scan. One was refused if it could not be read, "
        "did not fit the template, lay upside down or back to front, lacked too much of the brain, "
        f"or exceeded any of these ratios to the cortex's uptake: {ratios}. It was kept, but "
        f"flagged, for {listed(least, 'or')}: these are its correlation with the template, the "
        "share of the brain that it covers, and the share of its variance that the fit explains."
    )


def _validation(study: Study) -> str:
    design = load_config(study.folder / CONFIG_FILE).study
    people = study.scored.groupby(["fold", "diagnosis"])["person"].nunique().unstack(fill_value=0)
    if design.split == "site":
        text = f"Each of {len(people)} sites was held out in turn"
    elif (people.max() - people.min()).max() <= 1:
        text = f"We used stratified {len(people)}-fold cross-validation"
    else:
        text = f"We used {len(people)}-fold cross-validation"
    return f"{text}, and no subject was both trained and tested on in a fold (seed {design.seed})."


def _trained(study: Study) -> str:
    description = study.description
    if description.method_text:
        return description.method_text
    config = load_config(study.folder / CONFIG_FILE)
    circumstances = Circumstances(
        description.modality,
        description.unlabelled_scans,
        pretrained_once="pretraining" in set(read_history(study)["job"]),
    )
    return Plan(config, description.baseline).entry.load().describe(config, circumstances)


def _evaluated(study: Study) -> str:
    description = study.description
    if (description.min_confidence or 0) < 1:
        rule = (
            "A scan was indeterminate if it was unlike the scans that the model knows, or its top "
            f"probability was below {description.min_confidence:.3f}."
        )
    else:
        rule = "It calls every scan indeterminate, since its training could not show its target."
    if description.context and (people := description.context.adapted_on):
        rule = f"It had been adapted beforehand, on the scans of {people} people. {rule}"
    if not description.overlap_checked:
        overlap = "not checked"
    elif description.exact_copies_only:
        overlap = "checked for exact copies only, so a rescaled or resampled one would be missed"
    else:
        overlap = "checked"
    return (
        "The saved model classified the scans as it stood: this evaluation neither trained nor "
        f"calibrated it. {rule} Overlap with the training data was {overlap}."
    )


def _answers(studies: Mapping[str, Study]) -> str:
    study = next(iter(studies.values()))
    target = f"{100 * load_config(study.folder / CONFIG_FILE).study.target_error:g}%"
    text = "Probabilities were calibrated by temperature scaling"
    if balanced := [name for name, each in studies.items() if each.description.equal_prior]:
        text += ", with the classes taken to be equally common"
        text += f" for {listed(balanced)}" if len(balanced) < len(studies) else ""
    if study.description.attainable_error is None:  # Format 1 had neither the bound nor the gate.
        return (
            f"{text}. A scan was indeterminate below a top probability set for {target} errors "
            "among the answers. Both were fitted within each fold's training scans."
        )
    gate = _GATES[study.description.modality]
    if study.description.modality == "fdg" and study.metrics.other_groups:
        gate += ", if it was more like any training examples of other diagnoses"
    return (
        f"{text}. A scan was indeterminate if {gate}, or if its top probability was below a "
        f"threshold. That was the lowest at which the one-sided {BOUND_CONFIDENCE:.0%} "
        "Clopper-Pearson bound on the error rate of held-out answers, counting people, was within "
        f"{target}. All of these were fitted within each fold's training scans."
    )


def _statistics(study: Study, compared: bool) -> str:
    sentences = [
        "In the scores, an indeterminate scan counted as its likeliest class. Rates have 95% "
        "Wilson intervals with people as the sample size; overall scores and AUCs have percentile "
        f"intervals from {RESAMPLES:,} bootstrap resamples of people. Calibration error is that of "
        "the top probability, in ten equal bins."
    ]
    if study.confounding:
        folds = f"in {OUTSIDE_FOLDS} parts of this cohort" if study.is_evaluation else "likewise"
        sentences.append(
            "To look for confounding, a class-weighted logistic regression of the diagnosis on "
            f"{listed(study.confounding.models[-1].covariates)} alone was cross-validated {folds}, "
            "with the training mean for any missing value."
        )
    if compared:
        sentences.append(
            "Methods were compared on the same scans by McNemar's exact test (accuracy), a paired "
            "permutation test (balanced accuracy) and DeLong's test (AUC), each with a person's "
            "scans as one cluster. p-values are two-sided and not adjusted."
        )
    return " ".join(sentences)


def _software(description: StudyDescription) -> str:
    if not description.context:
        return "We used dpnn-tf 0.1.0."
    versions = [f"{name} {number}" for name, number in description.context.versions.items()]
    return f"We used {listed(versions)}."
