import gzip
import json

import nibabel
import numpy as np
import pytest
from nibabel.affines import apply_affine, from_matvec
from scipy import ndimage

from data_tools.base.findings import RefusalError
from data_tools.scan.reading.loading import read_volume
from data_tools.settings import ReadingOptions

VOXELS = np.random.default_rng(0).integers(1, 999, (6, 8, 5)).astype(np.float32)
RAS = from_matvec(np.diag([2.0, 3.0, 4.0]), (-5, -9, -7))
MIRROR = np.diag([-1, 1, 1, 1])


def read(path, **stated):
    return read_volume(path, ReadingOptions(**stated))


def saved(image, path):
    image.to_filename(path)
    return path


@pytest.mark.parametrize("dtype", ["<f4", ">f4", ">i2", "<u2", "<f8"])
@pytest.mark.parametrize(
    ("kind", "name"),
    [
        (nibabel.Nifti1Image, "a.nii"),
        (nibabel.Nifti1Image, "A.NII.GZ"),
        (nibabel.Nifti2Image, "a.nii.gz"),
        (nibabel.Nifti1Pair, "a.hdr"),
        (nibabel.Nifti2Pair, "a.img.gz"),
    ],
)
def test_every_container_gives_the_same_volume(tmp_path, kind, name, dtype):
    header = kind.header_class(endianness=dtype[0])
    header.set_data_dtype(dtype)
    image = kind(VOXELS[..., None] / 7, RAS, header).as_reoriented([[2, -1], [0, 1], [1, -1]])
    volume = read(saved(image, tmp_path / name))
    np.testing.assert_allclose(volume.voxels, VOXELS / 7, atol=0.01)
    np.testing.assert_allclose(volume.voxel_to_world, RAS)


def test_a_copy_saved_as_floats_has_the_same_voxels(tmp_path):
    path = saved(nibabel.Nifti1Image(VOXELS / 7, RAS, dtype=np.int16), tmp_path / "a.nii")
    copy = nibabel.Nifti1Image(nibabel.load(path).get_fdata(dtype=np.float32), RAS)
    assert read(path).sha256() == read(copy).sha256()


def test_nan_and_infinity_become_zero_and_metres_millimetres():
    voxels = VOXELS.copy()
    voxels[0, 0, :2] = np.nan, np.inf
    image = nibabel.Nifti1Image(voxels, np.diag([0.002, 0.003, 0.004, 1]))
    image.header.set_xyzt_units("meter")
    volume = read(image)
    assert volume.voxels[0, 0, :3].tolist() == [0, 0, VOXELS[0, 0, 2]]
    np.testing.assert_allclose(volume.voxel_mm, (2, 3, 4))
    assert np.isnan(voxels[0, 0, 0])


@pytest.mark.parametrize("kind", [nibabel.AnalyzeImage, nibabel.Nifti1Pair])
def test_a_file_without_orientation_waits_for_the_user(tmp_path, kind):
    path = saved(kind(VOXELS, None), tmp_path / "a.hdr")
    with pytest.raises(RefusalError, match="no orientation"):
        read(path)
    np.testing.assert_array_equal(read(path, orientation="RAS").voxels, VOXELS)
    np.testing.assert_array_equal(read(path, orientation="las").voxels, VOXELS[::-1])
    sagittal = VOXELS.transpose(2, 0, 1)[:, ::-1]
    np.testing.assert_array_equal(read(path, orientation="PSR").voxels, sagittal)


def test_forms_of_opposite_handedness_wait_for_the_user(tmp_path):
    image = nibabel.Nifti1Image(VOXELS, RAS)
    image.set_qform(MIRROR @ RAS, code=1, update_affine=False)
    path = saved(image, tmp_path / "a.nii")
    for stated in (None, "LPS"):
        with pytest.raises(RefusalError, match="handedness"):
            read(path, orientation=stated)
    np.testing.assert_array_equal(read(path, orientation="RAS").voxels, VOXELS)
    np.testing.assert_array_equal(read(path, orientation="LAS").voxels, VOXELS[::-1])


def test_a_stated_orientation_never_overrides_a_sound_header():
    volume = read(nibabel.Nifti1Image(VOXELS, RAS), orientation="LAS")
    np.testing.assert_array_equal(volume.voxels, VOXELS)


def test_frames_are_stated_and_weighted_by_duration(tmp_path):
    series = VOXELS[..., None] * np.float32([1, 2, 5, 100])
    path = saved(nibabel.Nifti1Image(series, RAS), tmp_path / "a.nii.gz")
    for frames in (None, "3-5"):
        with pytest.raises(RefusalError, match="4 frames"):
            read(path, frames=frames)
    np.testing.assert_allclose(read(path, frames=3).voxels, 5 * VOXELS)
    np.testing.assert_allclose(read(path, frames="2-3").voxels, 3.5 * VOXELS)
    (tmp_path / "a.json").write_text(json.dumps({"FrameDuration": [9, 200, 100, 9]}))
    np.testing.assert_allclose(read(path, frames="2-3").voxels, 3 * VOXELS, rtol=1e-6)


def header_only(**fields):
    header = nibabel.Nifti1Image(VOXELS, RAS).header
    header["vox_offset"] = 352
    for name, value in fields.items():
        header[name] = value
    return header.binaryblock + bytes(4000)


WHOLE = nibabel.Nifti1Image(np.tile(VOXELS, (4, 4, 4)), RAS).to_bytes()
ZIPPED = gzip.compress(WHOLE)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.nii", b"", "0 bytes"),
        ("a.nii", WHOLE[:-4], "truncated"),
        ("a.nii.gz", ZIPPED[: len(ZIPPED) * 3 // 4], "truncated"),
        ("a.nii.gz", ZIPPED[:-8] + bytes(4) + ZIPPED[-4:], "damaged"),
        ("a.nii", b"<html>" * 100, "not the format"),
        ("a.png", b"picture", "not NIfTI"),
        ("a.hdr", WHOLE[:348], "a.img is missing"),
        ("a.dcm", b"text", "no readable image"),
        ("a.nii", header_only(dim=[3, 30000, 30000, 30000, 1, 1, 1, 1]), "the limit is"),
        ("a.nii", header_only(dim=[2, 9, 9, 1, 1, 1, 1, 1]), "neither a 3D volume"),
        ("a.nii", header_only(datatype=128, bitpix=24), "colours"),
        ("a.nii", header_only(srow_x=[0, 0, 0, 0]), "zero or not numbers"),
        ("a.nii", header_only(srow_x=[np.nan, 0, 0, 0]), "zero or not numbers"),
        ("a.nii", nibabel.Nifti1Image(VOXELS * np.nan, RAS).to_bytes(), "every voxel is NaN"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused_by_name_and_cause(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(RefusalError, match=cause) as refused:
        read(tmp_path / name)
    assert name in refused.value.findings[0].where


SAMPLES_REFUSED = {
    "example_nifti2.nii.gz": "2 frames",
    "functional.nii": "20 frames",
    "5D_small.nii": "neither a 3D volume",
    "syntheticControl1.nii.gz": "no orientation",
}


def test_every_public_sample_reads_as_nibabel_reads_it_or_is_refused(shared_data):
    paths = [p for p in (shared_data / "formats").rglob("*") if p.suffix in (".nii", ".gz")]
    assert len(paths) > 15
    for path in paths:
        if path.name in SAMPLES_REFUSED:
            with pytest.raises(RefusalError, match=SAMPLES_REFUSED[path.name]):
                read(path)
        else:
            image = nibabel.as_closest_canonical(nibabel.squeeze_image(nibabel.load(path)))
            volume = read(path)
            np.testing.assert_allclose(volume.voxels, np.nan_to_num(image.get_fdata()), rtol=1e-6)
            np.testing.assert_allclose(volume.voxel_to_world, image.affine, atol=1e-4)
    orders = (shared_data / "formats" / "orientations").glob("*.nii.gz")
    assert len({read(path).sha256() for path in orders}) == 1


def test_left_stays_left_on_the_t1_that_has_it_written_in(shared_data):
    volume = read(shared_data / "formats" / "nifti-reader-js" / "avg152T1_LR_nifti.nii.gz")
    ink = volume.voxels[:, :, 45] > 0.95 * volume.voxels.max()
    letters, _ = ndimage.label(ink)
    sizes = np.bincount(letters.ravel())[1:]
    r, ell = np.argsort(-sizes)[:2] + 1  # an R takes more ink than an L
    x_of = {
        n: apply_affine(volume.voxel_to_world, (np.nonzero(letters == n)[0].mean(), 0, 0))[0]
        for n in (r, ell)
    }
    assert x_of[ell] < -10 < 10 < x_of[r]
