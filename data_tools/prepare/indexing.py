"""From the accepted cases to the index of a prepared folder."""

from collections import Counter, defaultdict

from data_tools.cohort import Cohort
from data_tools.prepare.cases import Case
from data_tools.prepare.people import patient_ids
from data_tools.prepare.store import Store
from data_tools.records.index import Flow, Index, ScanEntry
from data_tools.scan.settings import Preprocessing
from data_tools.settings import DataSettings

_NOT_A_CLASS = {"other": "another diagnosis", "undiagnosed": "no diagnosis"}


def make_index(
    cases: list[Case],
    cohort: Cohort,
    store: Store,
    preprocessing: Preprocessing,
    settings: DataSettings,
    sheet_sha256: str | None,
) -> Index:
    """Give each accepted scan a record of its own in the store, and list them."""
    kept = [(c, c.source, c.outcome) for c in cases if c.source and c.outcome and not c.refused_for]
    places = store.arrange([(outcome, case.scan.subject) for case, _, outcome in kept])
    personal = patient_ids(cases)
    entries = defaultdict(list)
    for (case, source, _), place in zip(kept, places, strict=True):
        entry = ScanEntry(
            subject=case.scan.subject,
            path=case.scan.path,
            diagnosis=case.scan.diagnosis or None,
            site=case.scan.site,
            fold=case.scan.fold,
            covariates=case.scan.covariates,
            linked_to=case.linked_to,
            patient_sha256=case.patient_sha256 if case.patient_sha256 in personal else "",
            source_sha256=source.sha256,
            **place.model_dump(include={"voxels_sha256", "shard", "offset", "length"}),
        )
        entries[case.scan.role if case.in_cohort else "unlabelled"].append(entry)
    return Index(
        settings=settings,
        preprocessing=preprocessing,
        counts=Counter(sorted(str(entry.diagnosis) for entry in entries["class"])),
        simulated=cohort.simulated,
        labelled=tuple(entries["class"]),
        unlabelled=tuple(entries["unlabelled"]),
        others=tuple(entries["other"]),
        undiagnosed=tuple(entries["undiagnosed"]),
        flow=_flow([case for case in cases if case.in_cohort]),
        columns=cohort.columns,
        unused_columns=cohort.unused_columns,
        sheet_sha256=sheet_sha256,
    )


def _flow(cases: list[Case]) -> Flow:
    reasons = (case.refused_for or _NOT_A_CLASS.get(case.scan.role) for case in cases)
    return Flow(rows=len(cases), left_out=dict(Counter(filter(None, reasons)).most_common()))
