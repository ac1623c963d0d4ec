"""The template that a cohort's FDG scans are registered to."""

from pathlib import Path

from data_tools.prepare.review import TEMPLATE_THUMBNAIL, save_thumbnail
from data_tools.scan.grid import MNI_GRID
from data_tools.scan.preprocess import preprocess
from data_tools.scan.resampling import resample
from data_tools.scan.settings import Preprocessing, Template
from data_tools.scan.space.template import TEMPLATE_GRID, template_from, uptake_of
from data_tools.scan.volume import Volume
from data_tools.settings import DataSettings


def users_template(settings: DataSettings) -> Template | None:
    """Check and register the user's template like any scan, so that it too lies in MNI space."""
    if settings.template is None or settings.modality != "fdg":
        return None
    plain = Preprocessing(modality="fdg", grid=MNI_GRID, intensity="global_mean")
    image = preprocess(Path(settings.template).expanduser(), plain, settings.reading)
    return template_from(Volume(image.unmasked, MNI_GRID.voxel_to_world))


def save_template_thumbnail(out: Path, preprocessing: Preprocessing) -> None:
    """Save the slices from which the cohort page draws the template's outline."""
    if preprocessing.modality == "fdg":
        uptake = Volume(uptake_of(preprocessing.template), TEMPLATE_GRID.voxel_to_world)
        save_thumbnail(out, TEMPLATE_THUMBNAIL, resample(uptake, preprocessing.grid), preprocessing)
