import nibabel
import numpy as np

from data_tools.grid import MNI_GRID
from data_tools.scan.cut_base import mend_cut_base
from data_tools.scan.preprocess import preprocess
from data_tools.settings import Preprocessing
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
    mended = mend_cut_base(volume, MNI_GRID.voxel_mm)
    assert abs(base_of_cerebellum(mended) / base_of_cerebellum(volume) - 1) < 0.002
    np.testing.assert_array_equal(mended[..., 3:], volume[..., 3:])
