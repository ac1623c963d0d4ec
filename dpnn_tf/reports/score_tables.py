"""How well the methods did. A table that is ``shared`` has no figure of fewer than five people."""

from collections.abc import Collection, Mapping

from dpnn_tf.reports import table_cells as cells
from dpnn_tf.reports.table_cells import WITHHELD, Table, is_too_few, percent, score_cells
from dpnn_tf.study.comparison import Comparison
from dpnn_tf.study.covariates import title_of
from dpnn_tf.study.metrics import RATES, ClassMetrics, atypical_classes
from dpnn_tf.study.results import Study
from dpnn_tf.wording import SCORE_NAMES

_IN_PERCENT = "In percent, with 95% intervals."
_ONE_CLASS = "With one class alone, balanced accuracy and AUC are undefined."
_RATE_NAMES = ("TPR", "TNR", "PPV", "NPV")


def overall_table(studies: Mapping[str, Study], shared: bool) -> Table:
    """Give each method's overall scores, calibration and share answered."""
    rows = []
    for method, study in studies.items():
        metrics, scored = study.metrics, study.scored
        answered = scored.loc[scored["status"] == "ok", "person"]
        row = score_cells(metrics)
        row += [percent(study.calibration_error), percent(metrics.answered)]
        row.append(percent(metrics.accuracy_when_answered))
        if shared and is_too_few(answered.nunique()):
            row[-1] = WITHHELD
        if shared and is_too_few(scored["person"].nunique()):
            row = [WITHHELD] * len(row)
        rows.append([method, *row])
    further = ["Calibration error", "Answered", "Right when answered"]
    note = f"{_IN_PERCENT} In the three scores an indeterminate scan counts as its likeliest class."
    return Table("overall", "Overall", ["Method", *SCORE_NAMES.values(), *further], rows, note)


def class_table(studies: Mapping[str, Study], shared: bool) -> Table:
    """Make the paper's table, with each class's AUC and the atypical syndromes against PD."""
    classes = next(iter(studies.values())).description.classes
    atypical = " + ".join(atypical_classes(classes))
    rows = []
    for name in classes:
        for method, study in studies.items():
            rows.append([name, method, *_class_cells(study.metrics.per_class[name], shared)])
    for method, study in studies.items():
        if study.metrics.atypical:
            label = f"{atypical} against PD"
            rows.append([label, method, *_class_cells(study.metrics.atypical, shared)])
    headings = ["Class", "Method", *_RATE_NAMES, "AUC"]
    if len(studies) == 1:
        headings, *rows = ([row[0], *row[2:]] for row in (headings, *rows))
    note = (
        "In percent, with 95% intervals and the scans counted. TPR is sensitivity and TNR is "
        "specificity. A rate is undefined where no scan is in its denominator, and an AUC has no "
        "interval where every resample gives the same value."
    )
    labels = 1 if len(studies) == 1 else 2
    return Table("per-class", "Each class against the rest", headings, rows, note, labels)


def confusion_table(study: Study) -> Table:
    """Count the scans by diagnosis and likeliest class."""
    confusion = study.metrics.confusion
    rows = [[name, *map(str, counts.values())] for name, counts in confusion.items()]
    note = "Scans by diagnosis (rows) and likeliest class (columns), indeterminate ones included."
    return Table("confusion", "Confusion matrix", ["Diagnosis", *confusion], rows, note)


def difference_table(comparison: Comparison, rare_classes: Collection[str] = ()) -> Table:
    """Give each paired difference and its test, but for the AUCs of ``rare_classes``."""
    rows = []
    for method, overall in comparison.differences.items():
        gaps = {SCORE_NAMES[name]: gap for name, gap in overall.items()}
        for name, gap in comparison.auc_differences[method].items():
            if name not in rare_classes:
                gaps[f"AUC of {name}"] = gap
        for score, gap in gaps.items():
            rows.append(
                [method, score, cells.points(gap.value, gap.interval), cells.p_value(gap.p_value)]
            )
    note = (
        "In percentage points with 95% intervals, paired on the same scans. p is from McNemar's "
        "exact test for accuracy, a permutation test for balanced accuracy and DeLong's test for "
        "AUC, and is not adjusted for the number of tests."
    )
    title = f"Each method minus {comparison.methods[0]}"
    return Table("differences", title, ["Method", "Score", "Difference", "p"], rows, note, 2)


def confounding_table(study: Study) -> Table:
    """Set the scans' balanced accuracy beside that of age, sex and site."""
    found, rows = study.confounding, []
    if found:
        interval = study.metrics.intervals["balanced_accuracy"]
        rows.append(["The scan", percent(found.of_scans, interval)])
        for model in found.models:
            names = cells.listed([title_of(name).lower() for name in model.covariates])
            score = percent(model.balanced_accuracy, model.interval)
            rows.append([f"{names.capitalize()} alone", score])
        rows.append(["Chance", percent(found.chance)])
    folds = "cross-validated in this cohort" if study.is_evaluation else "on the same folds"
    note = f"{_IN_PERCENT} The covariates' models are logistic regressions, {folds}."
    headings = ["Diagnosis from", "Balanced accuracy"]
    return Table("confounding", "The diagnosis without the scan", headings, rows, note)


def subgroup_table(study: Study, with_sites: bool = True) -> Table:
    """Give each subgroup's people and scores."""
    rows = [
        [
            group.factor,
            group.level,
            *map(str, group.people.values()),
            *score_cells(group.scores, withheld=is_too_few(group.size)),
        ]
        for group in study.subgroups
        if with_sites or group.factor != title_of("site")
    ]
    note = (
        "People of each class, and scores in percent with 95% intervals. Balanced accuracy is over "
        f"the classes that occur, so a class with few people makes it unsteady. {_ONE_CLASS} The "
        "scores of fewer than five people are withheld."
    )
    headings = ["By", "Subgroup", *study.description.classes, *SCORE_NAMES.values()]
    return Table("subgroups", "Subgroups", headings, rows, note, 2)


def site_table(study: Study) -> Table:
    """List every site however small, which `subgroup_table` does not."""
    rows = [
        [site, str(scores.scans), str(scores.refused), *score_cells(scores)]
        for site, scores in study.metrics.by_site.items()
    ]
    headings = ["Site", "Scans", "Refused", *SCORE_NAMES.values()]
    return Table("sites", "By site", headings, rows, f"{_IN_PERCENT} {_ONE_CLASS}")


def calibration_table(study: Study) -> Table:
    """List the points of the calibration chart."""
    rows = [
        [str(point.people), percent(point.confidence), percent(point.accuracy, point.interval)]
        for point in study.calibration
    ]
    headings = ["People", "Mean top probability", "Share that was right"]
    note = f"The points of the calibration figure. {_IN_PERCENT}"
    return Table("calibration", "Calibration", headings, rows, note, 0)


def _class_cells(rates: ClassMetrics, shared: bool) -> list[str]:
    row = []
    for rate in RATES:
        right, total = rates.counts[rate]
        if shared and is_too_few(rates.people[rate]):
            row.append(WITHHELD)
        else:
            row.append(f"{percent(getattr(rates, rate), rates.intervals[rate])}; {right}/{total}")
    if shared and (is_too_few(rates.people["tpr"]) or is_too_few(rates.people["tnr"])):
        return [*row, WITHHELD]
    return [*row, percent(rates.auc, rates.intervals["auc"])]
