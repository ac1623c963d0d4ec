"""From a sheet or folder of scans to a prepared folder, in one pass that lists every problem."""

from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from data_tools.base.findings import Finding, RefusalError
from data_tools.base.parallel import one_blas_thread, ordered_map
from data_tools.base.progress import SILENT, Progress
from data_tools.cohort import read_cohort, read_unlabelled
from data_tools.cohort.listing import SIMULATED_MARKER, as_dropped, some_of
from data_tools.prepare import checks, review
from data_tools.prepare.cases import Case, cases_of, survey
from data_tools.prepare.conversion import Conversion
from data_tools.prepare.leakage import name_members
from data_tools.prepare.model_grid import choose_space
from data_tools.prepare.store import RECORDS_FOLDER, Store
from data_tools.prepare.template import users_template
from data_tools.records.index import INDEX_FILE, Index, PreparedData, ScanEntry
from data_tools.scan.resampling import resample
from data_tools.scan.settings import Preprocessing
from data_tools.scan.space.template import TEMPLATE_GRID, uptake_of
from data_tools.scan.volume import Volume
from data_tools.settings import DataSettings

OUTPUT_NAMES = (
    INDEX_FILE,
    RECORDS_FOLDER,
    SIMULATED_MARKER,
    review.QC_FILE,
    review.FINDINGS_FILE,
    review.THUMBNAILS_FOLDER,
)


@dataclass(frozen=True)
class PrepareResult:
    findings: tuple[Finding, ...]
    data: PreparedData | None
    """None if errors stopped the run."""


def prepare(
    source: Path,
    out: Path,
    settings: DataSettings,
    *,
    unlabelled: Path | None = None,
    folds: int = 5,
    progress: Progress = SILENT,
) -> PrepareResult:
    """Write `OUTPUT_NAMES` in ``out``, which the caller has claimed, reusing what is there.

    Problems are returned and not raised. A stopped run has no index, and keeps its records.
    """
    run = _Run(source, unlabelled, out, settings, progress)
    was_finished = (out / INDEX_FILE).exists()
    try:
        out.mkdir(parents=True, exist_ok=True)
        for name in (INDEX_FILE, review.QC_FILE, review.FINDINGS_FILE):
            (out / name).unlink(missing_ok=True)
        with one_blas_thread():
            index = run.make_index(folds)
        if index:
            run.save_review()
            index.write(out / INDEX_FILE)
            return PrepareResult(run.all_findings(), PreparedData(out, index))
    except RefusalError as error:
        run.findings += error.findings
    except OSError as error:
        remedy = "Free some disk space or check permissions, and run the same command to go on."
        run.findings.append(Finding(str(out), f"Writing failed: {error.strerror}.", remedy))
    if was_finished:
        problem = "The data prepared here earlier cannot be trained on until a run succeeds."
        run.findings.append(Finding(str(out), problem, "Its records are kept for that.", "advice"))
    with suppress(OSError):  # the findings that stopped the run matter more than their copy
        run.save_review()
    return PrepareResult(run.all_findings(), None)


class _Run:
    def __init__(
        self, source: Path, pool: Path | None, out: Path, settings: DataSettings, progress: Progress
    ) -> None:
        self.source, self.pool, self.out = source, pool, out
        self.settings, self.progress = settings, progress
        self.simulated = False
        self.cases: list[Case] = []
        self.findings: list[Finding] = []
        """Those that are about no single scan."""

    def all_findings(self) -> tuple[Finding, ...]:
        of_scans = [finding for case in self.cases for finding in case.findings]
        of_scans = as_dropped(of_scans) if self.settings.drop_refused else of_scans
        return tuple(sorted(dict.fromkeys(self.findings + of_scans), key=_is_advice))

    def save_review(self) -> None:
        rows = [case.qc_row() for case in self.cases]
        review.save_review(self.out, rows, self.all_findings(), simulated=self.simulated)

    def make_index(self, folds: int) -> Index | None:
        self._list_scans()
        labelled = [case for case in self.cases if case.labelled]
        if not any(case.fingerprint for case in labelled):
            self.findings += [] if self._has_errors() else [self._nothing_left()]
            return None
        preprocessing, store = self._convert(labelled)
        self._check(labelled, folds)
        if self._has_errors():
            return None
        kept = [(case, case.outcome) for case in self.cases if case.outcome and not case.refused]
        places = store.keep_only([(outcome, case.scan.subject) for case, outcome in kept])
        review.keep_thumbnails(self.out, {case.outcome.key for case in self.cases if case.outcome})
        entries = [
            ScanEntry(
                subject=case.scan.subject,
                path=case.scan.path,
                diagnosis=case.scan.diagnosis or None,
                site=case.scan.site,
                fold=case.scan.fold,
                covariates=case.scan.covariates,
                source_sha256=case.source_sha256,
                **place.model_dump(include={"voxels_sha256", "shard", "offset", "length"}),
            )
            for (case, _), place in zip(kept, places, strict=True)
        ]
        by_role = defaultdict(list)
        for (case, _), entry in zip(kept, entries, strict=True):
            by_role[case.scan.role if case.labelled else "unlabelled"].append(entry)
        return Index(
            settings=self.settings,
            preprocessing=preprocessing,
            counts=Counter(sorted(str(entry.diagnosis) for entry in by_role["class"])),
            simulated=self.simulated,
            labelled=tuple(by_role["class"]),
            unlabelled=tuple(by_role["unlabelled"]),
            others=tuple(by_role["other"]),
            undiagnosed=tuple(by_role["undiagnosed"]),
        )

    def _has_errors(self) -> bool:
        return not all(map(_is_advice, self.all_findings()))

    def _nothing_left(self) -> Finding:
        return Finding(str(self.source), "Every scan was refused.", "See the reasons given.")

    def _list_scans(self) -> None:
        """Read the sources and every header."""
        pool = read_unlabelled(self.pool, self.settings) if self.pool else None
        ignore = [scan.file for scan in pool.scans] if pool else []
        cohort = read_cohort(self.source, self.settings, ignore=ignore)
        self.findings += cohort.findings + (pool.findings if pool else ())
        self.cases, self.simulated = cases_of(cohort, labelled=True), cohort.simulated
        if pool and self.cases:
            self.cases += cases_of(pool, labelled=False)
        files = [case for case in self.cases if case.has_file]
        with self.progress.task("Checking files", len(files)) as advance:
            for _ in ordered_map(lambda case: survey(case, self.settings), files):
                advance(1)

    def _convert(self, labelled: list[Case]) -> tuple[Preprocessing, Store]:
        boxes = [case.box_mm for case in labelled if case.box_mm is not None]
        preprocessing, advice = choose_space(self.settings, boxes)
        self.findings += advice
        preprocessing = preprocessing.model_copy(update={"template": users_template(self.settings)})
        conversion = Conversion(self.cases, preprocessing, self.settings, self.out, self.progress)
        store = conversion.store
        if store.damaged:
            self.progress.say(f"Remaking damaged or missing shards: {some_of(store.damaged)}.")
        if store.outcomes and not conversion.reusable:
            problem = "This folder held other scans, or scans prepared with other settings."
            remedy = "A run that succeeds replaces them; to keep both, use two folders."
            self.findings.append(Finding(str(self.out), problem, remedy, "advice"))
        conversion.check_disk()
        conversion.convert()
        if preprocessing.modality == "fdg":
            template = preprocessing.template
            uptake = Volume(uptake_of(template), TEMPLATE_GRID.voxel_to_world)
            on_the_grid = resample(uptake, preprocessing.grid)
            review.save_thumbnail(self.out, review.TEMPLATE_THUMBNAIL, on_the_grid, preprocessing)
        return preprocessing, store

    def _check(self, labelled: list[Case], folds: int) -> None:
        checks.mark_copies(labelled)
        accepted = [case for case in labelled if not case.refused]
        # What is refused and not dropped will be put right, so it counts towards its class.
        counted = accepted if self.settings.drop_refused else labelled
        where = str(self.source)
        self.findings += checks.check_classes([case.scan for case in counted], folds, where)
        self.findings += checks.check_confounds(accepted, where)
        unlabelled = [case for case in self.cases if not case.labelled]
        self.findings += name_members(accepted, unlabelled, str(self.pool))


def _is_advice(finding: Finding) -> bool:
    return finding.severity == "advice"
