"""Comparing a scan with prepared controls: by region, by voxel and on the surface."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from data_tools.norms.controls import Control, open_controls, regional_distances
from data_tools.norms.measurement import Measurement, split_points
from data_tools.norms.normal_range import NormalRange
from data_tools.norms.regional import Abnormality, RegionalNorms, find_abnormality, regional_table
from data_tools.norms.uptake import Reference


@dataclass(frozen=True)
class Comparison:
    """How one scan stands against the controls."""

    table: pd.DataFrame
    """See `regional_table`."""
    abnormality: Abnormality
    z: np.ndarray
    """``[x, y, z]`` on the MNI grid, zero outside the brain."""
    surface_z: np.ndarray
    """For each of the `surface_peaks`."""
    norms: RegionalNorms
    """Those that were used, which leave the scan's own person out."""
    age_compared: float | None
    cautions: tuple[str, ...]


class Norms:
    """The norms of a folder of prepared controls, for one reference."""

    def __init__(self, folder: Path, reference: Reference) -> None:
        self.controls = open_controls(folder)
        self._folder, self._reference = folder, reference
        counted = self.controls.counted
        ages = [control.age for control in counted]
        self._uptakes = np.array([self._read(scan).regions for scan in self.controls.scans])
        self._regional = RegionalNorms.fit(
            [self._read(control).uptake(reference) for control in counted], ages, reference
        )
        self._points = NormalRange.fit(
            (self._read(control).log_points(reference) for control in counted), ages
        )

    def compare(self, scan: Measurement, age: float | None) -> Comparison:
        """Compare a scan with the controls; if it is one of theirs, with all the other people."""
        regional, points, reference = self._regional, self._points, self._reference
        cautions = []
        if own := self._control_with(scan):
            person = self.controls.scans[own.counted_as]
            counted = self._read(person)
            regional = regional.without(counted.uptake(reference), person.age)
            points = points.without(counted.log_points(reference), person.age)
            age = own.age if age is None else age
            cautions.append(
                f"This scan is itself a control ({own.path}), so it was compared with the other "
                f"{regional.count}."
            )
        age_compared = points.age_compared(age)
        if age is not None and age_compared is None:
            cautions.append(
                "Age was not allowed for. That needs a sheet of controls with ten ages or more, "
                "spread over ten years."
            )
        elif age_compared != age:
            cautions.append(
                f"At {age:g} this person is far from the controls' ages, and was compared as if "
                f"{age_compared:g}. Age alone may explain a difference."
            )
        uptake = scan.uptake(reference)
        z, surface_z = split_points(np.nan_to_num(points.z(scan.log_points(reference), age)))
        return Comparison(
            table=regional_table(uptake, regional, age),
            abnormality=find_abnormality(uptake, regional, age),
            z=z,
            surface_z=surface_z,
            norms=regional,
            age_compared=age_compared,
            cautions=tuple(cautions),
        )

    def _control_with(self, scan: Measurement) -> Control | None:
        distances = regional_distances(scan.regions, self._uptakes)
        if distances.min() >= self.controls.copy_distance:
            return None
        return self.controls.scans[distances.argmin()]

    def _read(self, control: Control) -> Measurement:
        return Measurement.read(self._folder / control.file)
