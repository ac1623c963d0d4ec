"""One series: its voxels, its geometry, and what shows that it is incomplete."""

import copy
import subprocess
from pathlib import Path

import dcm2niix
import nibabel
import numpy as np
import pydicom
import pytest
import SimpleITK
from hypothesis import given, settings
from hypothesis import strategies as st
from nibabel.affines import from_matvec
from pydicom import dcmread, dcmwrite, uid
from scipy.spatial.transform import Rotation

from data_tools.base.findings import RefusalError
from data_tools.scan.reading.files import find_scans
from data_tools.scan.reading.identity import Identity
from data_tools.scan.reading.loading import read_layout, read_scan
from data_tools.scan.reading.options import MissingStatement, ReadingOptions
from data_tools.scan.volume import Volume
from tests.synthetic.dicom import dicom_slices, enhanced, file_name, item, save_slices, write_dicom

pytestmark = pytest.mark.filterwarnings("ignore:::pydicom.*")

VOXELS = np.random.default_rng(0).uniform(1, 999, (18, 20, 8)) * [1, 10, 0.1, 100, 3, 1, 7, 2]
RAS = from_matvec(np.diag([2.0, 3.0, 4.0]), (-5, -9, -7))
IMAGE = nibabel.Nifti1Image(VOXELS, RAS)
DYNAMIC = nibabel.Nifti1Image(VOXELS[..., None] * [1, 2, 5, 9], RAS)
SAMPLES = Path(pydicom.__file__).with_name("data") / "test_files"


def read(path, fdg=True, **stated):
    return read_scan(path, ReadingOptions(**stated), fdg=fdg)[0]


def assert_is(volume, voxels=VOXELS, affine=RAS):
    expected = Volume.from_stored(voxels, affine)
    np.testing.assert_allclose(volume.voxels, expected.voxels, rtol=0.02)
    np.testing.assert_allclose(volume.voxel_to_world, expected.voxel_to_world, atol=1e-3)


@settings(max_examples=12, deadline=None, derandomize=True)
@given(angles=st.tuples(*[st.integers(-180, 180)] * 3), backwards=st.booleans())
def test_any_pose_reads_as_written_and_as_dcm2niix_reads_it(tmp_path_factory, angles, backwards):
    turn = Rotation.from_euler("xyz", np.add(angles, 0.3), degrees=True).as_matrix()
    affine = from_matvec(turn) @ RAS @ np.diag([1, 1, -1 if backwards else 1, 1])
    folder = write_dicom(nibabel.Nifti1Image(VOXELS, affine), tmp_path_factory.mktemp("pose"))
    volume = read(folder)
    assert_is(volume, affine=affine)
    subprocess.run([dcm2niix.bin, "-z", "n", "-f", "out", folder], check=True, capture_output=True)
    reference = nibabel.load(folder / "out.nii")
    assert_is(volume, reference.get_fdata(), reference.affine)


def test_a_tilted_gantry_gives_a_sheared_grid(tmp_path):
    sheared = RAS.copy()
    sheared[1, 2] = 1.2
    assert_is(read(write_dicom(nibabel.Nifti1Image(VOXELS, sheared), tmp_path)), affine=sheared)


@pytest.mark.parametrize("scale", [1, 1e-11])
@pytest.mark.parametrize("in_one_file", [False, True])
def test_each_slice_keeps_its_own_slope_however_small(tmp_path, scale, in_one_file):
    slices = dicom_slices(nibabel.Nifti1Image(VOXELS * scale, RAS), Manufacturer="SIEMENS")
    save_slices([enhanced(slices)] if in_one_file else slices, tmp_path)
    assert_is(read(tmp_path), VOXELS * scale)


def test_intercepts_negative_pixels_and_decimal_commas(tmp_path):
    slices = dicom_slices(IMAGE)
    for one in slices:
        one.PixelData = (one.pixel_array - 20000).tobytes()
        one.RescaleIntercept = f"{20000 * one.RescaleSlope:.9g}"
    for file in save_slices(slices, tmp_path).iterdir():
        file.write_bytes(file.read_bytes().replace(b"3.00000\\2.00000", b"3,00000\\2,00000"))
    assert_is(read(tmp_path))


@pytest.mark.parametrize(
    ("syntax", "preamble"),
    [
        (uid.ImplicitVRLittleEndian, True),
        (uid.ImplicitVRLittleEndian, False),
        (uid.ExplicitVRLittleEndian, False),
        (uid.ExplicitVRBigEndian, True),
        (uid.ExplicitVRBigEndian, False),
        (uid.DeflatedExplicitVRLittleEndian, True),
        (uid.RLELossless, True),
    ],
)
def test_every_encoding_is_found_and_read(tmp_path, syntax, preamble):
    for one in dicom_slices(IMAGE):
        if syntax == uid.RLELossless:
            one.compress(syntax)
        if not syntax.is_little_endian:
            one.PixelData = one.pixel_array.astype(">i2").tobytes()
        one.file_meta.TransferSyntaxUID = syntax
        if not preamble:
            del one.file_meta
        encoding = {"implicit_vr": syntax.is_implicit_VR, "little_endian": syntax.is_little_endian}
        dcmwrite(tmp_path / file_name(one), one, enforce_file_format=preamble, **encoding)
    assert find_scans(tmp_path) == [tmp_path]
    assert_is(read(tmp_path))


def compressed_by_gdcm(one, compressor, scratch):
    writer = SimpleITK.ImageFileWriter()
    writer.SetImageIO("GDCMImageIO")
    writer.SetFileName(str(scratch))
    writer.UseCompressionOn()
    writer.SetCompressor(compressor)
    writer.Execute(SimpleITK.GetImageFromArray(one.pixel_array))
    written = dcmread(scratch)
    assert written.file_meta.TransferSyntaxUID.is_compressed
    one.file_meta.TransferSyntaxUID = written.file_meta.TransferSyntaxUID
    one["PixelData"] = written["PixelData"]


@pytest.mark.parametrize("compressor", ["JPEG", "JPEG2000"])
def test_lossless_compression_changes_nothing_and_a_cut_file_is_named(tmp_path, compressor):
    slices = dicom_slices(IMAGE)
    for one in slices:
        one.PixelData = (one.pixel_array - 9000).tobytes()
    plain = read(save_slices(slices, tmp_path / "plain"))
    for one in slices:
        compressed_by_gdcm(one, compressor, tmp_path / "scratch.dcm")
    assert read(save_slices(slices, tmp_path / "packed")).sha256() == plain.sha256()
    cut = tmp_path / "packed" / file_name(slices[3])
    cut.write_bytes(cut.read_bytes()[:-100])
    with pytest.raises(RefusalError, match=f"{cut.name} is truncated"):
        read(cut.parent)


@pytest.mark.parametrize("name", ["RLE", "bigendian", "jp2klossless", "jpeg_ls_lossless", "padded"])
def test_pydicoms_samples_of_one_image_agree(tmp_path, name):
    for number in (1, 2):
        one = dcmread(SAMPLES / f"MR_small_{name}.dcm")
        one.InstanceNumber, one.ImagePositionPatient = number, [0, 0, number * 0.8]
        one.save_as(tmp_path / f"{number}.dcm")
    expected = dcmread(SAMPLES / "MR_small.dcm").pixel_array
    np.testing.assert_array_equal(read(tmp_path, fdg=False).voxels[::-1, ::-1, 0], expected.T)


def test_spect_style_files_step_by_their_signed_spacing(tmp_path):
    slices = dicom_slices(nibabel.Nifti1Image(VOXELS * 0 + np.arange(1, 9), RAS), modality="NM")
    file = slices[0]
    file.PixelData = VOXELS.T.clip(0, 30000).astype("<i2").tobytes()
    file.RescaleSlope, file.NumberOfFrames, file.SpacingBetweenSlices = 1, 8, -4
    geometry = ("ImagePositionPatient", "ImageOrientationPatient")
    file.DetectorInformationSequence = [item(**{tag: file.pop(tag).value for tag in geometry})]
    save_slices([file], tmp_path)
    assert_is(read(tmp_path, fdg=False), VOXELS.clip(0, 30000) // 1, RAS @ np.diag([1, 1, -1, 1]))
    with pytest.raises(RefusalError, match="SPECT"):
        read(tmp_path)


def timed(**tags):
    slices = dicom_slices(DYNAMIC, **tags)
    for index, one in enumerate(slices):
        one.FrameReferenceTime = [0, 200e3, 400e3, 500e3][index // 8]
        one.ActualFrameDuration = [200_000, 200_000, 100_000, 100_000][index // 8]
    return slices


def test_frames_are_stated_and_weighted_by_duration(tmp_path):
    slices = timed(NumberOfSlices=8, NumberOfTimeSlices=4)
    for one in slices:
        one.InstanceNumber = 33 - one.InstanceNumber
    save_slices(slices, tmp_path)
    with pytest.raises(RefusalError) as refused:
        read(tmp_path)
    (finding,) = refused.value.findings
    assert isinstance(finding, MissingStatement)
    assert (finding.option, finding.frame_count) == ("frames", 4)
    assert_is(read(tmp_path, frames="2-3"), 3 * VOXELS)
    assert read_layout(tmp_path, ReadingOptions(frames="4")).frame_weights == {3: 1}


def test_gates_and_enhanced_frames_are_frames_too(tmp_path):
    gated = dicom_slices(DYNAMIC, NumberOfTimeSlots=4, InstanceNumber=None)
    for index, one in enumerate(gated):
        one.TriggerTime = 250 * (index // 8)
    assert_is(read(save_slices(gated, tmp_path / "gated"), frames="3"), 5 * VOXELS)
    save_slices([enhanced(dicom_slices(DYNAMIC), frames=4)], tmp_path / "enhanced")
    assert_is(read(tmp_path / "enhanced", frames="3-4"), 7 * VOXELS)


def indexed():
    slices = dicom_slices(IMAGE)
    for one in slices:
        one.ImageIndex = one.InstanceNumber
    return slices


def without(slices, start, stop):
    return slices[:start] + slices[stop:]


INCOMPLETE = {
    "last slices": lambda: dicom_slices(IMAGE, NumberOfSlices=8)[:6],
    "last slices, by ImagesInAcquisition": lambda: dicom_slices(IMAGE, ImagesInAcquisition=8)[:6],
    "first slices": lambda: indexed()[2:],
    "a middle slice": lambda: without(dicom_slices(IMAGE, InstanceNumber=None), 3, 4),
    "every other slice": lambda: dicom_slices(IMAGE)[::2],
    "every other slice, of no thickness": lambda: dicom_slices(IMAGE, SliceThickness=None)[::2],
    "every other slice, unnumbered": lambda: dicom_slices(IMAGE, InstanceNumber=None)[::2],
    "every other enhanced slice": lambda: [enhanced(dicom_slices(IMAGE)[1::2])],
    "first enhanced slices": lambda: [enhanced(dicom_slices(IMAGE)[2:])],
    "a slice of one frame": lambda: timed()[:-1],
    "last frame": lambda: timed(NumberOfTimeSlices=4)[:24],
    "all frames but one": lambda: timed(NumberOfTimeSlices=4)[:8],
    "a middle frame, by numbers": lambda: without(dicom_slices(DYNAMIC), 8, 16),
    "two middle frames, by numbers": lambda: without(dicom_slices(DYNAMIC), 8, 24),
    "a middle frame, by times": lambda: without(timed(InstanceNumber=None), 8, 16),
    "a gate": lambda: dicom_slices(DYNAMIC, NumberOfTimeSlots=4)[:24],
    "an enhanced frame": lambda: [enhanced(without(dicom_slices(DYNAMIC), 8, 16), frames=4)],
}


@pytest.mark.parametrize("lost", INCOMPLETE)
def test_an_incomplete_series_is_refused(tmp_path, lost):
    save_slices(INCOMPLETE[lost](), tmp_path)
    with pytest.raises(RefusalError, match=r"(is|are) missing"):
        read(tmp_path, frames="1")


@pytest.mark.parametrize(
    "numbers", [lambda k: 10 * k, lambda k: 500 - k, lambda k: k - 1, lambda k: None]
)
def test_unusual_numbering_and_rounded_positions_draw_no_alarm(tmp_path, numbers):
    affine = from_matvec(np.diag([2, 3, 2.027]))
    slices = dicom_slices(nibabel.Nifti1Image(VOXELS, affine), NumberOfSlices=8)
    for one in slices:
        one.InstanceNumber = numbers(one.InstanceNumber)
        one.ImagePositionPatient = [round(value, 1) for value in one.ImagePositionPatient]
    np.testing.assert_allclose(read(save_slices(slices, tmp_path)).voxels, VOXELS, rtol=0.02)


def test_a_series_uid_for_each_slice_is_still_one_series(tmp_path):
    slices = dicom_slices(IMAGE)
    for one in slices:
        one.SeriesInstanceUID = uid.generate_uid()
    assert_is(read(save_slices(slices, tmp_path)))


def test_copies_count_once_unless_they_differ(tmp_path):
    slices = dicom_slices(IMAGE)
    save_slices(slices, tmp_path)
    twin = copy.deepcopy(slices[2])
    twin.SOPInstanceUID = uid.generate_uid()
    save_slices([twin, slices[5]], tmp_path / "again")
    assert_is(read(tmp_path))
    twin.PixelData = slices[3].PixelData
    save_slices([twin], tmp_path / "again")
    with pytest.raises(RefusalError, match="different images of one place"):
        read(tmp_path)


@pytest.mark.parametrize(
    ("tag", "value", "cause"),
    [
        ("ImageOrientationPatient", None, "left and right are unknown"),
        ("ImageOrientationPatient", [0, 1, 0, 0, 0, 1], "differ in orientation"),
        ("RescaleSlope", None, "RescaleSlope"),
        ("Rows", 60000, "the limit is"),
        ("CorrectedImage", "DECY", "corrections"),
    ],
)
def test_one_odd_slice_is_refused(tmp_path, tag, value, cause):
    slices = dicom_slices(IMAGE)
    slices[4].update({tag: value, "Columns": 60000} if tag == "Rows" else {tag: value})
    with pytest.raises(RefusalError, match=cause):
        read(save_slices(slices, tmp_path), fdg=False)


def test_one_slice_is_no_scan(tmp_path):
    with pytest.raises(RefusalError, match="its folder"):
        read(next(write_dicom(IMAGE, tmp_path).iterdir()))


def test_scrambled_bytes_give_a_volume_or_a_refusal(tmp_path):
    rng = np.random.default_rng(0)
    files = sorted(write_dicom(nibabel.Nifti1Image(VOXELS[..., :3], RAS), tmp_path).iterdir())
    whole, refusals = np.frombuffer(files[1].read_bytes(), np.uint8), 0
    for _ in range(100):
        scrambled = whole.copy()
        scrambled[rng.integers(128, len(whole) - 720, 3)] = rng.integers(0, 256, 3)
        files[1].write_bytes(scrambled.tobytes())
        try:
            assert np.isfinite(read(tmp_path).voxels).all()
        except RefusalError:
            refusals += 1
    assert 20 < refusals < 100


def test_identity(tmp_path):
    tags = {"SpecificCharacterSet": "ISO_IR 192", "PatientName": "Tést^Ü^^", "PatientID": "007"}
    write_dicom(IMAGE, tmp_path / "a", StudyDate="20240229", SeriesDescription="Brain", **tags)
    write_dicom(IMAGE, tmp_path / "b", StudyDate="", PatientName="", SeriesNumber=None)
    identities = [read_scan(tmp_path / name, ReadingOptions(), fdg=True)[1] for name in "ab"]
    assert identities == [Identity("Tést Ü", "007", "2024-02-29", "2 Brain"), Identity()]
