import nibabel
import numpy as np
import pytest
from scipy import ndimage
from scipy.special import ndtr

from data_tools.scan.grid import MNI_GRID
from data_tools.scan.preprocess import preprocess
from data_tools.scan.space.fit import displacement_mm
from data_tools.scan.space.missing import complete
from data_tools.scan.space.placement import bring_into_mni
from data_tools.scan.space.template import brain_mask, on_grid, solid_brain, uptake_of
from data_tools.scan.volume import Volume
from tests.synthetic.brains import CEREBELLUM, GREY, LOOKS, UPTAKE, WHITE
from tests.synthetic.poses import brain_share, cut, stripped

X, Y, Z = MNI_GRID.axes_mm()
MASK = brain_mask(MNI_GRID)
BASE = MASK & (Y < -45) & (Z < -42)


def placed(image):
    return bring_into_mni(Volume.from_stored(image.get_fdata(), image.affine), MNI_GRID, None)


def on_mni_grid(voxels):
    return ndimage.gaussian_filter(on_grid(np.float32(voxels), MNI_GRID), 1.2, mode="nearest")


@pytest.mark.parametrize(
    ("side", "depth_mm", "edge_mm"),
    [("S", 15, 0), ("S", 25, 0), ("I", 10, 0), ("L", 40, 0), ("A", 20, 0), ("R", 20, 3.4)],
)
def test_a_real_brain_that_is_cut_is_not_stretched_and_knows_its_coverage(
    real, side, depth_mm, edge_mm
):
    whole = placed(real).fit.mni_to_scan
    image, left = cut(real, brain_share(real, whole) > 0.5, side, depth_mm, edge_mm)
    short = placed(image)
    assert short.coverage == pytest.approx(left, abs=0.02)
    assert displacement_mm(np.linalg.solve(whole, short.fit.mni_to_scan)) < 1.5


@pytest.mark.parametrize(
    ("height_mm", "tilt", "edge_mm"),
    [(2, 0, 0.1), (11, 0, 0.1), (1, 0, 3.4), (4, 0, 3.4), (7, 0, 3.4), (7, -0.2, 3.4)],
)
@pytest.mark.parametrize("cerebellum", [0.9, 0.5])
def test_a_cut_cerebellum_is_filled_to_the_persons_own_level(
    current, cerebellum, height_mm, tilt, edge_mm
):
    voxels = on_mni_grid(UPTAKE * np.where(CEREBELLUM, cerebellum, 1))
    kept = np.float32(ndtr((Z + 51 - height_mm - tilt * (Y + 60)) / edge_mm))
    whole, filled = (
        preprocess(nibabel.Nifti1Image(scan, MNI_GRID.voxel_to_world), current)
        for scan in (voxels, voxels * kept)
    )
    assert filled.volume[BASE].mean() == pytest.approx(whole.volume[BASE].mean(), rel=0.08)
    assert not whole.findings
    if height_mm > 10:
        assert "of the brain is missing, and was filled in" in str(filled.findings)


@pytest.mark.parametrize("look", ["MSA", "infarct", "frontal", "smooth", "wide ventricles"])
def test_severe_disease_is_not_taken_for_a_gap(look):
    volume = on_mni_grid(LOOKS.get(look, UPTAKE))
    if look == "wide ventricles":
        volume[(X / 30) ** 2 + ((Y + 10) / 45) ** 2 + ((Z - 22) / 18) ** 2 < 1] *= 0.02
    completed = complete(volume, np.ones(volume.shape, bool), MNI_GRID, uptake_of(None))
    assert completed.coverage == 1
    np.testing.assert_array_equal(completed.volume, volume)


@pytest.mark.parametrize(
    "kept",
    [solid_brain() > 0.2, solid_brain() > 0.7, GREY + WHITE > 0.5],
    ids=["loose", "tight", "tissue only"],
)
def test_a_skull_strip_changes_little_and_is_no_loss_of_coverage(brain, current, kept):
    mask = on_grid(np.float32(kept), MNI_GRID)[::-1] > 0.5
    whole, result = preprocess(brain, current), preprocess(stripped(brain, mask), current)
    assert not result.findings
    assert np.abs(result.volume - whole.volume)[MASK].mean() < 0.04


def test_a_hole_of_nan_is_filled_and_counted(brain, current):
    voxels = brain.get_fdata().copy()
    voxels[15:30, 40:60, 30:48] = np.nan
    whole = preprocess(brain, current)
    holed = preprocess(nibabel.Nifti1Image(voxels, brain.affine), current)
    lost = whole.quality["coverage"] - holed.quality["coverage"]
    assert lost == pytest.approx(np.isnan(voxels).sum() / MASK.sum(), abs=0.005)
    hole = np.isnan(voxels)[::-1]
    assert holed.volume[hole].mean() == pytest.approx(whole.volume[hole].mean(), rel=0.06)
