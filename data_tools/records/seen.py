"""The scans that a model has seen, and whether other scans are copies of them or of each other.

All of this is patient data. It lies beside a model, and never in an exported version.
"""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from data_tools.base.archives import load_arrays, save_arrays
from data_tools.base.parallel import ordered_map
from data_tools.cohort.spelling import normalised, subject_key
from data_tools.records.fingerprints import find_copies, fingerprint
from data_tools.records.index import PreparedData, ScanEntry
from data_tools.scan.reading.identity import Identity

SEEN_FILE = "seen.npz"

_TEXT_FIELDS = ("subject", "path", "voxels_sha256", "patient_sha256")
_PLACEHOLDER_ID = re.compile(
    r"(an[oy]n[a-z]*|deidentified|removed|redacted|unknown|none|null|na|noid|patient|id|patientid"
    r"|test|dummy|x*|0*)"
)
_ALWAYS_ONE_PERSON, _NEVER_ONE_PERSON = 3, 10
"""Numbers of subjects with one PatientID. In between, it is a person's if few in the cohort."""
_FEW = 0.25


def patient_sha256(identity: Identity | None) -> str:
    """Hash a scan's PatientID. Return "" if it has none, or a placeholder such as ANONYMOUS."""
    patient_id = normalised(identity.patient_id) if identity else ""
    if _PLACEHOLDER_ID.fullmatch(re.sub(r"[\W_]", "", patient_id)):
        return ""
    return hashlib.sha256(f"PatientID {patient_id}".encode(errors="replace")).hexdigest()


def personal_ids(scans: Iterable[tuple[str, str]]) -> dict[str, set[str]]:
    """Give the subjects of each PatientID, from pairs of a subject and its `patient_sha256`.

    An ID that many subjects share was put there by an anonymiser, and is left out.
    """
    subjects_of = defaultdict(set)
    for subject, patient in scans:
        subjects_of[patient].add(subject)
    everyone = set().union(*subjects_of.values())
    most = np.clip(_FEW * len(everyone), _ALWAYS_ONE_PERSON, _NEVER_ONE_PERSON)
    return {key: group for key, group in subjects_of.items() if key and len(group) <= most}


@dataclass(frozen=True, eq=False)
class SeenScan:
    """What recognises one scan. Whatever is not known is empty, and matches nothing."""

    subject: str = ""
    path: str = ""
    voxels_sha256: str = ""
    patient_sha256: str = ""
    fingerprint: np.ndarray | None = None

    @classmethod
    def of(
        cls, subject: str, path: str, volume: np.ndarray, voxels_sha256: str, patient_sha256: str
    ) -> Self:
        """Describe a prepared ``volume``. A blank one, such as an empty mask, is nobody's copy."""
        if volume.min() == volume.max():
            voxels_sha256 = ""
        return cls(subject, path, voxels_sha256, patient_sha256, fingerprint(volume))


Pair = tuple[SeenScan, SeenScan]


@dataclass(frozen=True)
class SeenScans:
    """Scans on one grid. Join two with ``SeenScans(first.scans + second.scans)``."""

    scans: tuple[SeenScan, ...]

    @classmethod
    def of_prepared(cls, data: PreparedData, entries: Sequence[ScanEntry]) -> Self:
        """Read the records of these scans."""

        def describe(scan: ScanEntry) -> SeenScan:
            volume = data.read(scan).volume
            hashes = scan.voxels_sha256, scan.patient_sha256
            return SeenScan.of(scan.subject, scan.path, volume, *hashes)

        return cls(tuple(ordered_map(describe, entries)))

    @classmethod
    def load(cls, folder: Path) -> Self:
        """Read the folder's `SEEN_FILE`."""
        arrays = load_arrays(folder / SEEN_FILE)["scans"]
        texts = zip(*(arrays[name].tolist() for name in _TEXT_FIELDS), strict=True)
        prints = dict(zip(arrays["fingerprinted"].tolist(), arrays["fingerprints"], strict=True))
        return cls(
            tuple(
                SeenScan(subject, path, voxels, patient, prints.get(at))
                for at, (subject, path, voxels, patient) in enumerate(texts)
            )
        )

    def save(self, folder: Path) -> None:
        """Write `SEEN_FILE` in the folder."""
        arrays = {name: np.array([getattr(s, name) for s in self.scans]) for name in _TEXT_FIELDS}
        positions, fingerprints = self._fingerprints()
        arrays |= {"fingerprinted": np.array(positions, int), "fingerprints": fingerprints}
        save_arrays(folder / SEEN_FILE, {"scans": arrays})

    @property
    def exact_copies_only(self) -> bool:
        """Whether some of the scans are known by the hash of their voxels alone."""
        return any(scan.fingerprint is None for scan in self.scans)

    def copies(self, start: int = 0) -> list[tuple[int, int]]:
        """Find the pairs of copies, the lower position first and the higher ``start`` or more."""
        pairs = set()
        first_with: dict[str, int] = {}
        for at, scan in enumerate(self.scans):
            first = first_with.setdefault(scan.voxels_sha256, at)
            if scan.voxels_sha256 and first != at and at >= start:
                pairs.add((first, at))
        positions, fingerprints = self._fingerprints()
        found = find_copies(fingerprints, start=int(np.searchsorted(positions, start)))
        return sorted(pairs | {(positions[one], positions[other]) for one, other in found})

    def shared_subjects(self, subjects: Iterable[str]) -> list[str]:
        """Return those of the IDs that are here too, whatever their case and leading zeros."""
        ours = {subject_key(scan.subject) for scan in self.scans if scan.subject}
        return sorted({subject for subject in subjects if subject_key(subject) in ours})

    def overlap(self, cohort: Sequence[SeenScan]) -> "Overlap":
        """Compare a cohort with these scans, and with itself."""
        joined, start = self.scans + tuple(cohort), len(self.scans)
        pairs = SeenScans(joined).copies(start)
        personal = personal_ids((scan.subject, scan.patient_sha256) for scan in cohort)
        ours = {scan.patient_sha256: scan for scan in self.scans if scan.patient_sha256 in personal}
        return Overlap(
            copies=[(joined[new], joined[old]) for old, new in pairs if old < start],
            patients=[(s, ours[s.patient_sha256]) for s in cohort if s.patient_sha256 in ours],
            repeats=[(joined[one], joined[other]) for one, other in pairs if one >= start],
        )

    def _fingerprints(self) -> tuple[list[int], np.ndarray]:
        known = {at: s.fingerprint for at, s in enumerate(self.scans) if s.fingerprint is not None}
        return list(known), np.array(list(known.values()), np.float16)


@dataclass(frozen=True)
class Overlap:
    """What a cohort shares with the scans that a model has seen, and with itself."""

    copies: list[Pair]
    """A scan of the cohort, and the seen scan that it is a copy of."""
    patients: list[Pair]
    """A scan of the cohort, and a seen scan with its PatientID."""
    repeats: list[Pair]
    """Two scans of the cohort that are copies of each other."""


def is_misfiled(one: SeenScan, other: SeenScan) -> bool:
    """Tell whether two copies in a cohort are a fault.

    One subject's scans may well be alike, so under one ID only identical voxels are.
    """
    return one.subject != other.subject or one.voxels_sha256 == other.voxels_sha256
