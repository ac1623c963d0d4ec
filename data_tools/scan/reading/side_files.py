"""The files beside an image that change how it is read: JSON sidecars and SPM's .mat."""

import json
import re
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
from nibabel.affines import from_matvec
from scipy.io import loadmat
from scipy.io.matlab import MatReadError

from data_tools.base.findings import Finding, RefusalError, refusal
from data_tools.scan.reading.acquisition import Acquisition, other_tracer, says_uncorrected

_BIDS_NAME = re.compile(r"sub-[^_]+(_[^_-]+-[^_]+){0,9}_[^_-]+")
_NO_CORRECTION = re.compile(r"\W*(none|no|false|off|(not|no) (applied|performed|corr\w+))\W*")
_UNREADABLE = (MatReadError, IndexError, NotImplementedError, OSError, TypeError, ValueError)
_FROM_MATLAB_INDICES = from_matvec(np.eye(3), (1, 1, 1))


@dataclass(frozen=True)
class SideFiles:
    """The side files of one NIfTI or Analyze image."""

    image: Path
    name: str
    """The image's name without its extension."""

    def frame_durations(self, count: int) -> np.ndarray:
        """Return the sidecars' FrameDuration for each frame; without one, all are equal."""
        stated, sidecar = self._fields.get("FrameDuration", (1, ""))
        try:
            seconds = np.broadcast_to(np.array(stated, float), count)
        except (ValueError, TypeError):
            seconds = np.zeros(count)
        if not ((seconds > 0) & np.isfinite(seconds)).all():
            raise refusal(
                self.image,
                f"{sidecar} does not give a positive FrameDuration for each of {count} frames.",
                "Correct that file, or move it away to weigh the frames equally.",
            )
        return seconds

    def unlike_fdg(self) -> Finding | None:
        """Return why this is not corrected FDG-PET, if its sidecars or its BIDS name say so."""
        labels = dict(re.findall(r"(?:^|_)(trc|rec)-([^_]+)", self.name))
        names = [self._text("TracerName")]
        free_text = [self._text("Radiopharmaceutical"), self._text("TracerRadionuclide")]
        # BIDS lets the label differ from TracerName, which is therefore the one to go by.
        titles = [] if names[0] else [labels.get("trc", "")]
        method = self._text("AttenuationCorrection") or self._text("AttenuationCorrectionMethod")
        uncorrected = (
            labels.get("rec", "").casefold().startswith("nac")
            or _NO_CORRECTION.fullmatch(method.casefold())
            or says_uncorrected(method.partition(",")[0])
            or (not method and says_uncorrected(self._text("SeriesDescription")))
        )
        acquisition = Acquisition(
            modality=self._text("Modality"),
            other_tracer=other_tracer(names=names, free_text=free_text, titles=titles),
            attenuation_corrected=False if uncorrected else None,
        )
        return acquisition.unlike_fdg(self.image, "its BIDS name or JSON sidecar")

    def spm_matrix(self) -> np.ndarray | None:
        """Return the voxel-to-world matrix in SPM's .mat file, if that settles left and right.

        SPM99 wrote only ``M``, which is mirrored or not according to a setting of each site.
        """
        if self._mat_file is None:
            return None
        try:
            with self._mat_file.open("rb") as file:
                stored = loadmat(file, variable_names=["mat"])
            if "mat" not in stored:
                return None
            first_frame = np.atleast_3d(np.array(stored["mat"], float))[:, :, 0]
            return first_frame.reshape(4, 4) @ _FROM_MATLAB_INDICES
        except _UNREADABLE as error:
            raise refusal(
                self.image,
                f"{self._mat_file.name}, which should hold its orientation, cannot be read.",
                "Copy that file again, or save the image as NIfTI in SPM.",
            ) from error

    def summary(self) -> bytes:
        """Return all that changes the reading: nothing, for an ordinary static FDG scan."""
        stated = b""
        try:
            finding = self.unlike_fdg()
            durations, _ = self._fields.get("FrameDuration", (None, ""))
        except RefusalError as error:  # a static scan of generic data is read all the same
            finding, durations = error.findings[0], None
        if finding:
            stated += finding.problem.encode(errors="replace")
        if isinstance(durations, list) and len(durations) > 1:
            stated += json.dumps(durations).encode()
        if self._mat_file:
            stated += self._mat_file.read_bytes()
        return stated

    @cached_property
    def _mat_file(self) -> Path | None:
        for suffix in (".mat", ".MAT"):
            path = self.image.with_name(self.name + suffix)
            if path.is_file() and path.stat().st_size:
                return path
        return None

    @cached_property
    def _fields(self) -> dict[str, tuple[Any, str]]:
        """Each key's value and the name of the file that gave it; the nearest file wins."""
        fields: dict[str, tuple[Any, str]] = {}
        for sidecar in filter(Path.is_file, self._possible_sidecars()):
            stored = sidecar.read_bytes()
            try:
                text = stored.decode(json.detect_encoding(stored), "replace")
                content = json.loads(text.strip() or "{}", strict=False)
            except (ValueError, RecursionError) as error:
                raise refusal(
                    self.image,
                    f"Its sidecar {sidecar.name} is not valid JSON ({error}).",
                    "Correct that file, or move it away.",
                ) from error
            if isinstance(content, dict):
                fields |= {key: (value, sidecar.name) for key, value in content.items()}
        return fields

    def _text(self, key: str) -> str:
        value, _ = self._fields.get(key, (None, ""))
        return "" if value is None else str(value).strip()

    def _possible_sidecars(self) -> list[Path]:
        """List where BIDS inheritance allows a sidecar, from the most general to the image's own.

        One applies if it has the image's suffix and no entity that the image lacks.
        """
        if not _BIDS_NAME.fullmatch(self.name):
            return [self.image.with_name(f"{self.name}.json")]
        *entities, suffix = self.name.split("_")
        names = [
            "_".join([*some, f"{suffix}.json"])
            for count in range(len(entities) + 1)
            for some in combinations(entities, count)
        ]
        above = list(self.image.absolute().parents)
        folders = above[:1]
        for depth, folder in enumerate(above[:3]):
            if folder.name == entities[0]:
                folders = above[: depth + 2]
        return [folder / name for folder in reversed(folders) for name in names]
