"""The user's own registration template."""

from pathlib import Path

from data_tools.scan.grid import MNI_GRID
from data_tools.scan.preprocess import preprocess
from data_tools.scan.settings import Preprocessing, Template
from data_tools.scan.space.template import mean_template
from data_tools.scan.volume import Volume
from data_tools.settings import DataSettings


def users_template(settings: DataSettings) -> Template | None:
    """It is checked, and registered if need be, like any scan: so it too lies in MNI space."""
    if settings.template is None or settings.modality != "fdg":
        return None
    plain = Preprocessing(modality="fdg", grid=MNI_GRID, intensity="global_mean")
    image = preprocess(Path(settings.template).expanduser(), plain, settings.reading)
    return mean_template([Volume(image.volume, MNI_GRID.voxel_to_world)], "user")
