"""Regional uptake, and z-scores against healthy controls, with no model."""

import hashlib
import os
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from isal import igzip
from nibabel.spatialimages import SpatialImage

from data_tools.base import output
from data_tools.base.findings import Finding, RefusalError, refusal
from data_tools.base.progress import SILENT, Progress
from data_tools.base.tables import write_table
from data_tools.norms import controls as healthy
from data_tools.norms.comparison import Norms
from data_tools.norms.listing import ListedScan, list_controls, list_scans
from data_tools.norms.measurement import PREPROCESSING, Measurement
from data_tools.norms.regional import regional_table
from data_tools.norms.uptake import (
    REFERENCE_NAMES,
    Reference,
    brain_mean,
    reference_level,
    regional_uptake,
)
from data_tools.scan.preprocess import Preprocessed, preprocess_all
from data_tools.scan.reading.files import UPTAKE_SUFFIX, Z_SUFFIX
from data_tools.scan.reading.options import ReadingOptions
from data_tools.scan.volume import nifti_image
from dpnn_tf.config import Overrides, load_config
from dpnn_tf.reports.file_names import file_stem

REGIONS_FILE, SCANS_FILE = "regions.csv", "scans.csv"
OLDEST_AGE = 120

_REGION_COLUMNS = "path region side uptake z asymmetry asymmetry_z change lobe"
_SCAN_COLUMNS = (
    "path status name age reference controls low high asymmetric image z_map page message"
)

Source = str | Path | SpatialImage


@dataclass(frozen=True)
class Quantification:
    """What `quantify` wrote."""

    regions: pd.DataFrame
    """As regions.csv: a row for each region of each scan that was accepted."""
    scans: pd.DataFrame
    """As scans.csv: a row for each scan, with its status and the names of its files."""
    refused_controls: tuple[Finding, ...]
    """Why controls were left out."""


def quantify(
    scans: Source | Iterable[Source],
    out: str | Path,
    *,
    controls: str | Path | None = None,
    reference: Reference = "global",
    age: float | None = None,
    pages: bool = True,
    reading: ReadingOptions | None = None,
    overrides: Overrides = (),
    progress: Progress = SILENT,
) -> Quantification:
    """Measure FDG scans by region, and compare them with healthy controls if any are given.

    Parameters
    ----------
    scans : path, nibabel image, or a list of them
        A folder or a sheet stands for its scans. A sheet may give their ages.
    out : path
        The folder for the tables and for each scan's images and page.
    controls : path, optional
        A sheet or folder of healthy people, or the ``prepared-controls`` of an earlier ``out``.
    reference : {"global", "pons", "cerebellum"}
        What uptake is divided by.
    age : float, optional
        In years, for a single scan.
    pages : bool
        Whether each scan that is compared gets a page.
    reading : ReadingOptions, optional
        What the headers of ``scans`` do not state. ``data.reading`` holds for the controls too.
    overrides : mapping or list of str
        ``data`` keys that say how sheets are read, such as ``{"data.controls": ["well"]}``.
    progress : Progress
        Receives advice and news.

    Returns
    -------
    Quantification
        The tables. A refused scan has its reason there, and stops no other.
    """
    if reference not in REFERENCE_NAMES:
        remedy = f"Choose from {', '.join(REFERENCE_NAMES)}."
        raise refusal("--reference", f"There is no reference {reference!r}.", remedy)
    settings, out = load_config("default", overrides).data, Path(out)
    listed, findings = list_scans([scans] if isinstance(scans, Source) else scans, settings)
    if age is not None:
        listed = _with_age(listed, age)
    stated = reading.model_dump(exclude_defaults=True) if reading else {}
    reading = settings.reading.model_copy(update=stated)
    cohort, folder = None, None
    if controls is not None and (Path(controls) / healthy.CONTROLS_FILE).is_file():
        folder = Path(controls)
    elif controls is not None:
        cohort, folder = list_controls(Path(controls), settings), out / healthy.CONTROLS_FOLDER
        healthy.refuse_too_few({scan.subject for scan in cohort.scans}, cohort.findings)

    with output.locked_folder(out, "quantify", [REGIONS_FILE, SCANS_FILE, healthy.CONTROLS_FOLDER]):
        if cohort and folder:
            findings += healthy.prepare_controls(cohort, folder, settings.reading, progress)
        for finding in findings:
            kind = "Advice" if finding.severity == "advice" else "Refused control"
            progress.say(f"{kind}: {finding}")
        writer = _ScanWriter(out, reference, Norms(folder, reference) if folder else None, pages)
        regions, summary = _quantify_all(listed, writer, reading, progress)
        write_table(regions, out / REGIONS_FILE)
        write_table(summary, out / SCANS_FILE)
    errors = tuple(finding for finding in findings if finding.severity == "error")
    return Quantification(regions, summary, errors)


def _with_age(listed: list[ListedScan], age: float) -> list[ListedScan]:
    if not 0 < age <= OLDEST_AGE:
        raise refusal("--age", f"{age:g} is not a person's age.", "Give it in years.")
    if len(listed) != 1:
        raise refusal(
            "--age",
            f"One age was given for {len(listed)} scans.",
            "Give the scans in a sheet with the columns path and age.",
        )
    return [replace(listed[0], age=age)]


class _ScanWriter:
    """Writes each scan's files.

    Their names end in a digest of all that they depend on. So scans that share a name keep apart,
    and no file is ever replaced: a name that is taken already holds this very result.
    """

    def __init__(self, out: Path, reference: Reference, norms: Norms | None, pages: bool) -> None:
        self._out, self._reference, self._norms, self._pages = out, reference, norms, pages
        controls = norms.controls.model_dump_json() if norms else ""
        self._recipe = hashlib.sha256(f"{healthy.METHOD} {reference} {controls}".encode())

    def write(self, item: ListedScan, scan: Preprocessed) -> tuple[pd.DataFrame, dict[str, object]]:
        """Return the scan's regional table and its row of scans.csv."""
        grid, reference, stem = PREPROCESSING.grid, self._reference, self._stem(item, scan)
        global_uptake = regional_uptake(scan.volume, grid)
        level = reference_level(global_uptake, reference)
        uptake = scan.unmasked / np.float32(level * brain_mean(scan.volume, grid))
        self._write_image(uptake, stem + UPTAKE_SUFFIX, f"uptake / {REFERENCE_NAMES[reference]}")
        cautions = [f"{finding.problem} {finding.remedy}" for finding in scan.findings]
        row: dict[str, object] = {"reference": reference, "image": stem + UPTAKE_SUFFIX}
        if self._norms is None:
            return regional_table(global_uptake / level), row | {"message": " ".join(cautions)}

        measurement = Measurement.of(scan.volume)
        comparison = self._norms.compare(measurement, item.age)
        cautions += comparison.cautions
        self._write_image(comparison.z, stem + Z_SUFFIX, "z against controls")
        row |= {
            "controls": comparison.norms.count,
            "low": "; ".join(map(str, comparison.abnormality.low)),
            "high": "; ".join(map(str, comparison.abnormality.high)),
            "asymmetric": "; ".join(map(str, comparison.abnormality.asymmetric)),
            "z_map": stem + Z_SUFFIX,
            "message": " ".join(cautions),
        }
        if self._pages:
            # Here, so that a run without pages does not wait for Matplotlib.
            from dpnn_tf.reports.quantify_page import write_quantify_page

            row["page"] = f"{stem}.html"
            if not (page := self._out / f"{stem}.html").exists():
                item = replace(item, simulated=item.simulated or self._norms.controls.simulated)
                write_quantify_page(page, item, scan, measurement, comparison, cautions)
        return comparison.table, row

    def _stem(self, item: ListedScan, scan: Preprocessed) -> str:
        digest = self._recipe.copy()
        digest.update(os.fsencode(f"{Path(item.path).absolute()}\0{item.name}\0{item.age}"))
        digest.update(scan.volume.data)
        return f"{file_stem(item.name)}-{digest.hexdigest()[:10]}"

    def _write_image(self, voxels: np.ndarray, name: str, description: str) -> None:
        if not (self._out / name).exists():
            image = nifti_image(voxels, PREPROCESSING.grid, in_mni=True, description=description)
            with output.atomic(self._out / name) as partial:
                partial.write_bytes(igzip.compress(image.to_bytes(), compresslevel=1, mtime=0))


def _quantify_all(
    listed: list[ListedScan], writer: _ScanWriter, reading: ReadingOptions, progress: Progress
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the tables of regions and of scans."""
    readable = [item.scan for item in listed if not isinstance(item.scan, RefusalError)]
    results = preprocess_all(readable, PREPROCESSING, reading)
    tables, rows = [], []
    with progress.task("Quantifying", len(listed)) as advance:
        for item in listed:
            result = item.scan if isinstance(item.scan, RefusalError) else next(results)
            path = item.path or item.name
            row: dict[str, object] = {"path": path, "name": item.name, "age": item.age}
            if isinstance(result, RefusalError):
                reasons = [f"{finding.problem} {finding.remedy}" for finding in result.findings]
                rows.append(row | {"status": "refused", "message": " ".join(reasons)})
            else:
                table, written = writer.write(item, result)
                tables.append(table.assign(path=path))
                rows.append(row | {"status": "ok"} | written)
            advance(1)
    regions = pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()
    scans = pd.DataFrame(rows, columns=_SCAN_COLUMNS.split())
    scans = scans.astype({"age": float, "controls": "Int64"})
    text = [column for column in scans if column not in ("age", "controls")]
    scans[text] = scans[text].astype(object).fillna("")
    return regions.reindex(columns=_REGION_COLUMNS.split()).round(4), scans
