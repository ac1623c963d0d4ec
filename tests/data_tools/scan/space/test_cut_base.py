import nibabel
import numpy as np
import pytest
from scipy import ndimage
from scipy.special import ndtr

from data_tools.scan.grid import MNI_GRID
from data_tools.scan.preprocess import preprocess
from data_tools.scan.settings import Preprocessing
from data_tools.scan.space.cut_base import fill_cut_base, lift_dim_rim
from data_tools.simulator import Simulator
from data_tools.simulator.anatomy import anatomy_on

FDG = Preprocessing(modality="fdg", grid=MNI_GRID, intensity="global_mean")


def base_of_cerebellum(volume):
    return volume[..., :3][anatomy_on(MNI_GRID).mask("cerebellum")[..., :3]].mean()


def test_a_scan_that_ends_short_keeps_its_cerebellum_through_registration():
    image = Simulator().scan("PD", np.random.default_rng(2))
    whole = preprocess(image, FDG).volume
    moved = nibabel.affines.from_matvec(np.eye(3), (30, -20, 40)) @ image.affine
    short = preprocess(nibabel.Nifti1Image(image.get_fdata(), moved).slicer[:, :, 1:], FDG)
    assert short.registered
    assert abs(base_of_cerebellum(short.volume) / base_of_cerebellum(whole) - 1) < 0.1


def test_a_whole_scan_is_all_but_unchanged_however_dim_its_cerebellum():
    volume = preprocess(Simulator().scan("MSA", np.random.default_rng(0)), FDG).volume
    mended = lift_dim_rim(volume, MNI_GRID.voxel_mm)
    assert abs(base_of_cerebellum(mended) / base_of_cerebellum(volume) - 1) < 0.002
    np.testing.assert_array_equal(mended[..., 3:], volume[..., 3:])


def cut(image, height_mm, tilt, blur_mm):
    """As a field of view that ends above z = -50 mm leaves it, smoothed afterwards or not."""
    _, y, z = MNI_GRID.axes_mm()
    kept = ndtr((z + 50 - height_mm - tilt * (y + 60)) / blur_mm)
    return nibabel.Nifti1Image(preprocess(image, FDG).volume * kept, MNI_GRID.voxel_to_world)


@pytest.mark.parametrize(
    ("height_mm", "tilt", "blur_mm"), [(7, 0, 0.1), (13, 0, 0.1), (7, 0, 3.4), (9, -0.2, 3.4)]
)
@pytest.mark.parametrize("source", ["PD", "MSA", "real"])
def test_a_cut_in_mni_space_is_filled_to_the_persons_own_level_and_named(
    source, height_mm, tilt, blur_mm, request
):
    if source == "real":
        image = next((request.getfixturevalue("shared_data") / "fdg-dellarosa").glob("*.nii*"))
    else:
        image = Simulator().scan(source, np.random.default_rng(0))
    whole, short = (preprocess(i, FDG) for i in (image, cut(image, height_mm, tilt, blur_mm)))
    assert base_of_cerebellum(short.volume) == pytest.approx(
        base_of_cerebellum(whole.volume), rel=0.12
    )
    assert "short in the cerebellum" in str(short.findings)
    assert not whole.findings


@pytest.mark.parametrize("masked", [False, True])
def test_the_worst_cerebellar_disease_is_not_taken_for_a_cut(masked):
    anatomy = anatomy_on(MNI_GRID)
    uptake = anatomy.uptake * np.where(anatomy.mask("cerebellum", "pons"), 0.35, 1)
    volume = ndimage.gaussian_filter(uptake, 1.7, mode="nearest") * (
        anatomy.mask() if masked else 1
    )
    filled, cut_mm = fill_cut_base(volume, MNI_GRID)
    assert cut_mm == 0
    np.testing.assert_array_equal(filled, volume)
