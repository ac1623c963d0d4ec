"""The page that sets one scan against healthy controls."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from data_tools.norms.comparison import Comparison
from data_tools.norms.listing import ListedScan
from data_tools.norms.measurement import SMOOTHING_FWHM_MM, Measurement, split_points
from data_tools.norms.uptake import REFERENCE_NAMES, brain_mean, reference_level
from data_tools.scan.grid import MNI_GRID
from data_tools.scan.preprocess import Preprocessed
from dpnn_tf.reports import uptake_pictures as pictures
from dpnn_tf.reports.rendering import write_page


def write_quantify_page(
    path: Path,
    listed: ListedScan,
    scan: Preprocessed,
    measurement: Measurement,
    comparison: Comparison,
    cautions: Sequence[str],
) -> None:
    """Write the page. Its colours follow the whole-brain mean, and its numbers the reference."""
    reference = comparison.norms.reference
    uptake = scan.unmasked / np.float32(brain_mean(scan.volume, MNI_GRID))
    _, surface_uptake = split_points(measurement.points)
    write_page(
        path,
        "quantify.html",
        listed=listed,
        simulated=listed.simulated,
        identity=scan.identity,
        comparison=comparison,
        cautions=cautions,
        reference=REFERENCE_NAMES[reference],
        surfaces=pictures.surface_pictures(surface_uptake, comparison.surface_z),
        slices=pictures.slice_pictures(uptake, comparison.z),
        bars=pictures.colour_bars(),
        uptake_limit=pictures.UPTAKE_LIMIT / reference_level(measurement.regions, reference),
        z_shown_from=pictures.Z_SHOWN_FROM,
        z_limit=pictures.Z_LIMIT,
        smoothing_mm=SMOOTHING_FWHM_MM,
    )
