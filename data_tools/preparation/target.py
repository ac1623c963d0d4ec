"""Choosing the template that a cohort's scanner-space scans are registered to."""

from pathlib import Path
from typing import ClassVar

from data_tools.grid import MNI_GRID, Grid
from data_tools.preparation.cases import Case
from data_tools.preparation.store import Store
from data_tools.scan.preprocess import preprocess
from data_tools.scan.template import mean_template
from data_tools.scan.volume import Volume
from data_tools.schema import Stored
from data_tools.settings import DataSettings, Preprocessing, Template

TEMPLATE_FILE = "template.json"
FEWEST_ALIGNED_SCANS = 10
_MOST_AVERAGED_SCANS = 200


class _Frozen(Stored):
    KIND: ClassVar[str] = "registration template"

    template: Template | None


def freeze(out: Path, template: Template | None) -> None:
    """So that scans added later join the same space, and the earlier ones need no redoing."""
    _Frozen(template=template).write(out / TEMPLATE_FILE)


def users_template(settings: DataSettings) -> Template | None:
    """It is checked, and registered if need be, like any scan: so it too lies in MNI space."""
    if settings.template is None or settings.modality != "fdg":
        return None
    plain = Preprocessing(modality="fdg", grid=MNI_GRID, intensity="global_mean")
    image = preprocess(Path(settings.template).expanduser(), plain, settings.reading)
    return mean_template([Volume(image.volume, MNI_GRID.voxel_to_world)], "user")


def choose_template(out: Path, cases: list[Case], store: Store, grid: Grid) -> Template | None:
    """The frozen one; else the mean of the aligned scans, if enough; else None, the built-in one.

    Labels play no part, and nor does the order of the rows.
    """
    if (out / TEMPLATE_FILE).exists():
        return _Frozen.read(out / TEMPLATE_FILE).template
    sound = {c.outcome.voxels_sha256: c.outcome for c in cases if c.outcome and not c.findings}
    if len(sound) < FEWEST_ALIGNED_SCANS:
        return None
    chosen = [store.outcomes[sound[voxels].key] for voxels in sorted(sound)[:_MOST_AVERAGED_SCANS]]
    volumes = (Volume(store.read(outcome).volume, grid.voxel_to_world) for outcome in chosen)
    freeze(out, template := mean_template(volumes, "cohort"))
    return template
