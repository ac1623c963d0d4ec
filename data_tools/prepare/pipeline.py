"""From a sheet or folder of scans to a prepared folder, in one pass that lists every problem."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from types import MappingProxyType

from data_tools.base.findings import Finding, RefusalError, refusal, stop_on_errors
from data_tools.base.ledger import file_sha256
from data_tools.base.output import write_text
from data_tools.base.parallel import one_blas_thread, ordered_map
from data_tools.base.progress import SILENT, Progress
from data_tools.cohort import Cohort, read_cohort, read_unlabelled
from data_tools.cohort.listing import SIMULATED_MARKER, as_dropped, some_of
from data_tools.prepare import checks, earlier, people, review
from data_tools.prepare.cases import Case, cases_of, survey
from data_tools.prepare.conversion import convert
from data_tools.prepare.indexing import make_index
from data_tools.prepare.model_grid import choose_space
from data_tools.prepare.store import RECORDS_FOLDER, Store
from data_tools.prepare.template import save_template_thumbnail, users_template
from data_tools.records.index import INDEX_FILE, OUTDATED_FILE, Index, PreparedData
from data_tools.scan.settings import Preprocessing
from data_tools.settings import DataSettings

OUTPUT_NAMES = (
    INDEX_FILE,
    OUTDATED_FILE,
    RECORDS_FOLDER,
    SIMULATED_MARKER,
    review.QC_FILE,
    review.FINDINGS_FILE,
    review.THUMBNAILS_FOLDER,
)


@dataclass(frozen=True)
class PrepareResult:
    """What a run of `prepare` found, and the data that it made."""

    findings: tuple[Finding, ...]
    data: PreparedData | None
    """None if errors stopped the run."""
    reviewed: bool = True
    """Whether the review files are this run's. They are not if it never got to its scans."""


def prepare(
    source: Path,
    out: Path,
    settings: DataSettings,
    *,
    unlabelled: Path | None = None,
    folds: int = 5,
    companions: Mapping[str, str] = MappingProxyType({}),
    progress: Progress = SILENT,
) -> PrepareResult:
    """Write `OUTPUT_NAMES` in ``out``, which the caller has locked, reusing what is there.

    Problems are returned and not raised. A stopped run keeps its records for the next one, and
    leaves an earlier run's index and records whole. ``companions`` are the names and texts of
    files that belong with the index, and are replaced only with it.
    """
    out.mkdir(parents=True, exist_ok=True)
    cohort, pool = _read_sources(source, unlabelled, settings)
    say_columns(cohort, progress)
    findings = [*cohort.findings, *pool.findings]
    cases = cases_of(cohort, in_cohort=True)
    if cases:
        cases = _surveyed(cases + cases_of(pool, in_cohort=False), settings, progress)
    sheet_sha256 = _sheet_sha256(source)
    before = earlier.earlier_index(out)
    if before and (errors := earlier.check_same_cohort(before, cases, out)):
        return PrepareResult(tuple(errors), None, reviewed=False)
    reviewed = bool(cases) or before is None

    try:
        if before and earlier.is_outdated(before, cases, sheet_sha256, settings):
            earlier.mark_outdated(out)
        if any(case.in_cohort and case.source for case in cases):
            with one_blas_thread():
                preprocessing, advice = _choose_preprocessing(cases, settings)
                findings += advice
                store = _open_store(out, before, progress)
                cases = convert(cases, store, preprocessing, settings.reading, progress)
                save_template_thumbnail(out, preprocessing)
                cases, noticed = _checked(cases, store, settings, folds, source, unlabelled)
                findings += noticed
        else:
            stop_on_errors(_all_findings(findings, cases, settings))
            raise refusal(source, "Every scan was refused.", "See the reasons given.")
        every_finding = _all_findings(findings, cases, settings)
        stop_on_errors(every_finding)
        index = make_index(cases, cohort, store, preprocessing, settings, sheet_sha256)
        _save_review(out, cases, every_finding, cohort, settings)
        _replace_index(out, index, companions)
        store.delete_all_but(scan.shard for scan in index.cohort + index.unlabelled)
        review.keep_thumbnails(out, {case.outcome.key for case in cases if case.outcome})
        return PrepareResult(every_finding, PreparedData(out, index))
    except RefusalError as error:
        findings += error.findings
    except OSError as error:
        remedy = "Free some disk space or check permissions, and run the same command to go on."
        findings.append(Finding(str(out), f"Writing failed: {error.strerror}.", remedy))

    if before and (out / OUTDATED_FILE).exists():
        problem = "The data prepared here earlier is kept, but is now out of date."
        remedy = "It cannot be trained on until a run succeeds."
        findings.append(Finding(str(out), problem, remedy, "advice"))
    every_finding = _all_findings(findings, cases, settings)
    if reviewed:
        with suppress(OSError):  # the findings that stopped the run matter more than their copy
            _save_review(out, cases, every_finding, cohort, settings)
    return PrepareResult(every_finding, None, reviewed)


def say_columns(cohort: Cohort, progress: Progress) -> None:
    """Tell the user which of the sheet's columns were read, and which were not."""
    if cohort.columns:
        used = ", ".join(f'"{heading}" as {use}' for use, heading in cohort.columns.items())
        unused = ", ".join(f'"{heading}"' for heading in cohort.unused_columns)
        progress.say(f"Columns used: {used}. Not used: {unused or 'none'}.")


def _read_sources(source: Path, pool: Path | None, settings: DataSettings) -> tuple[Cohort, Cohort]:
    unlabelled = read_unlabelled(pool, settings) if pool else Cohort((), ())
    ignore = [scan.file for scan in unlabelled.scans]
    return read_cohort(source, settings, ignore=ignore), unlabelled


def _sheet_sha256(source: Path) -> str | None:
    """Hash the sheet. Return "" for a folder or a locked file, and None if nothing is there."""
    try:
        return file_sha256(source)
    except FileNotFoundError:
        return None
    except OSError:
        return ""


def _surveyed(cases: list[Case], settings: DataSettings, progress: Progress) -> list[Case]:
    surveyed = []
    with progress.task("Checking files", len(cases)) as advance:
        for case in ordered_map(partial(survey, settings=settings), cases):
            surveyed.append(case)
            advance(1)
    return surveyed


def _choose_preprocessing(
    cases: list[Case], settings: DataSettings
) -> tuple[Preprocessing, list[Finding]]:
    sources = [case.source for case in cases if case.in_cohort and case.source]
    boxes = [source.box_mm for source in sources if source.box_mm is not None]
    preprocessing, advice = choose_space(settings, boxes)
    return preprocessing.model_copy(update={"template": users_template(settings)}), advice


def _open_store(out: Path, before: Index | None, progress: Progress) -> Store:
    in_use = before.cohort + before.unlabelled if before else ()
    store = Store(out, reserved={scan.shard for scan in in_use})
    if store.damaged:
        progress.say(f"Remaking damaged or missing shards: {some_of(store.damaged)}.")
    return store


def _checked(
    cases: list[Case],
    store: Store,
    settings: DataSettings,
    folds: int,
    source: Path,
    pool: Path | None,
) -> tuple[list[Case], list[Finding]]:
    """Check the cohort as a whole, for copies, shared people, small classes and confounds."""
    copies = people.find_copies(cases, store)
    cases = people.refuse_copies(cases, copies)
    cases, of_members = people.link_members(cases, str(source))
    cases, of_pool = people.link_pool(cases, copies, str(pool))
    labelled = [case for case in cases if case.in_cohort and case.scan.role == "class"]
    accepted = [case for case in labelled if not case.refused_for]
    # What is refused and not dropped will be put right, so it counts towards its class.
    counted = accepted if settings.drop_refused else labelled
    of_classes = checks.check_classes(counted, settings.classes, folds, str(source))
    return cases, of_members + of_pool + of_classes + checks.check_confounds(accepted, str(source))


def _all_findings(
    general: Iterable[Finding], cases: list[Case], settings: DataSettings
) -> tuple[Finding, ...]:
    """Join the findings about no single scan with the scans' own, each once and errors first."""
    of_scans = [finding for case in cases for finding in case.findings]
    if settings.drop_refused:
        of_scans = as_dropped(of_scans)
    distinct = dict.fromkeys([*general, *of_scans])
    return tuple(sorted(distinct, key=lambda finding: finding.severity == "advice"))


def _save_review(
    out: Path,
    cases: list[Case],
    findings: Iterable[Finding],
    cohort: Cohort,
    settings: DataSettings,
) -> None:
    rows = [case.qc_row(settings) for case in cases]
    review.save_review(out, rows, findings, simulated=cohort.simulated)


def _replace_index(out: Path, index: Index, companions: Mapping[str, str]) -> None:
    """Replace the index and its companions, so that a kill cannot leave a usable mixture."""
    earlier.mark_outdated(out)
    for name, text in companions.items():
        write_text(out / name, text)
    index.write(out / INDEX_FILE)
    (out / OUTDATED_FILE).unlink()
