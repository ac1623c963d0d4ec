"""What a reader must know before the scores, worded alike on the page and on the terminal."""

from dataclasses import dataclass
from typing import Literal

from dpnn_tf.config import CONFIG_FILE, load_config
from dpnn_tf.reports.table_cells import listed
from dpnn_tf.study.confounding import CONFOUNDERS
from dpnn_tf.study.results import Study
from dpnn_tf.wording import counted, percent

_FEW_ANSWERED = 0.5


@dataclass(frozen=True)
class Notice:
    name: str
    tone: Literal["ok", "advice", "error"]
    text: str


def notices_of(study: Study) -> list[Notice]:
    """Gather the notices that apply, the gravest first."""
    found = [confounding_notice(study), _statuses(study), _other_groups(study)]
    found.append(_overlap(study) if study.is_evaluation else _few_answers(study))
    notices = [notice for notice in found if notice]
    return sorted(notices, key=lambda notice: ("error", "advice", "ok").index(notice.tone))


def confounding_notice(study: Study) -> Notice | None:
    """Say in plain words whether age, sex or site explains the result."""
    found = study.confounding
    if study.scored["diagnosis"].nunique() < 2:
        return None
    if found is None:
        text = "Confounding was not checked: no age, sex or site is given, or none varies."
        return Notice("confounds", "advice", text)
    model = found.strongest
    verb = "gives" if len(model.covariates) == 1 else "give"
    figures = (
        f"Without any scan, {listed(model.covariates)} {verb} a balanced accuracy of "
        f"{percent(model.balanced_accuracy)}%; the scans give {percent(found.of_scans)}%, and "
        f"chance {percent(found.chance)}%."
    )
    differing = listed(found.differing)
    if found.is_confounded:
        text = (
            f"This study is confounded: the diagnoses differ in {differing}. {figures} The model "
            f"may be recognising {listed(found.differing, 'or')} rather than disease, so test it "
            f"on patients whose diagnoses are alike in {differing}."
        )
        return Notice("confounds", "error", text)
    if found.differing:
        text = f"The diagnoses differ in {differing}, which explains little of the result. "
        return Notice("confounds", "advice", text + figures)
    if found.is_doubtful:
        text = f"There are too few people to rule out confounding. {figures}"
        return Notice("confounds", "advice", text)
    text = f"The diagnoses do not differ clearly in {listed(model.covariates, 'or')}. {figures}"
    if unchecked := [name for name in CONFOUNDERS if name not in model.covariates]:
        text += f" Not checked, being absent or the same in all: {listed(unchecked)}."
    return Notice("confounds", "ok", text)


def _statuses(study: Study) -> Notice:
    counts = study.predictions["status"].value_counts()
    answered, unsure, refused = (counts.get(s, 0) for s in ("ok", "indeterminate", "refused"))
    text = (
        f"Of {counted(len(study.predictions), 'scan')}: {answered} answered, "
        f"{unsure} indeterminate and {refused} refused."
    )
    if not len(study.scored):
        classes = listed(study.description.classes, "or")
        text += f" There are no scores, since no usable scan is of {classes}."
    elif refused:
        text += " Refused scans are in no score but the share answered."
    if undiagnosed := study.metrics.undiagnosed:
        text += f" Without a diagnosis, and so predicted but not scored: {undiagnosed}."
    if refused:
        return Notice("statuses", "error", text)
    return Notice("statuses", "ok" if answered >= _FEW_ANSWERED * counts.sum() else "advice", text)


def _other_groups(study: Study) -> Notice | None:
    groups = study.metrics.other_groups.values()
    if not groups:
        return None
    given = sum(sum(group.given.values()) for group in groups)
    scans = counted(sum(group.scans for group in groups), "scan")
    classes = listed(study.description.classes, "or")
    text = f"Of {scans} with another diagnosis, wrongly answered as {classes}: {given}."
    return Notice("other-groups", "advice" if given else "ok", text)


def _overlap(study: Study) -> Notice:
    if not study.description.overlap_checked:
        text = (
            "Overlap with the training data was not checked, since an exported model holds no "
            "identities. Evaluate the run folder to check it."
        )
        return Notice("overlap", "advice", text)
    text = "Overlap with the training data was checked: no copy of a training scan was found."
    if study.description.exact_copies_only:
        text += " This run keeps no fingerprints, so a rescaled or resampled copy would be missed."
        return Notice("overlap", "advice", text)
    return Notice("overlap", "ok", text)


def _few_answers(study: Study) -> Notice | None:
    target = load_config(study.folder / CONFIG_FILE).study.target_error
    attainable = study.description.attainable_error
    rate = f"an error rate of {100 * target:g}% among answered scans"
    if attainable is not None and attainable > target:
        text = (
            f"This cohort is too small or too hard to show {rate}, so the exported model answers "
            f"no scan. It can show {attainable:.0%}: run the same command on the same folder with "
            f"--set study.target_error={attainable:g}, which needs no retraining."
        )
    elif (study.metrics.answered or 0) < _FEW_ANSWERED:
        text = (
            f"Few scans are answered here, because a fold has fewer scans than the exported model "
            f"to show {rate}. For more answers at a higher rate, run the same command on the same "
            f"folder with --set study.target_error={min(2 * target, 1):g}, which needs no "
            "retraining."
        )
    else:
        return None
    return Notice("few-answers", "advice", text)
