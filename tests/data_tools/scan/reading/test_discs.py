"""Many series: which folders are scans, and which series each stands for."""

import shutil
from zipfile import ZipFile

import nibabel
import numpy as np
import pytest
from pydicom import uid
from pydicom.fileset import FileSet

from data_tools.base.findings import RefusalError
from data_tools.scan.reading.dicom import choice, series
from data_tools.scan.reading.files import find_scans, source_sha256
from data_tools.scan.reading.loading import read_scan
from data_tools.scan.reading.options import ReadingOptions
from tests.synthetic.dicom import dicom_slices, enhanced, file_name, item, save_slices, write_dicom

AC = {"SeriesNumber": 3, "SeriesDescription": "Brain", "CorrectedImage": ["DECY", "ATTN"]}
NAC = {"SeriesNumber": 4, "SeriesDescription": "Other", "CorrectedImage": ["DECY"]}


def filled(value, slices=4):
    return nibabel.Nifti1Image(np.full((6, 5, slices), value, np.float32), np.diag([2, 2, 3, 1]))


def value_of(scan, fdg=True):
    volume, _ = read_scan(scan, ReadingOptions(), fdg=fdg)
    return round(float(volume.voxels.mean()))


def write_disc(disc, value=7, *, flat=False, **patient):
    """Write what a PET/CT disc holds, with ``value`` in the corrected PET."""

    def add(name, value, slices=4, **tags):
        write_dicom(
            filled(value, slices), disc / "DICOM" / ("" if flat else name), **patient | tags
        )

    add("ac", value, **AC)
    add("nac", 100, **NAC)
    add("body", 99, **AC | {"SeriesNumber": 10, "SeriesDescription": "PET_WB"})
    add("ct", 101, modality="CT")
    add("scout", 102, 1, modality="CT", ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"])
    add("mip", 103, **AC | {"SeriesNumber": 5, "SeriesDescription": "Brain_MIP"})
    add("mu", 104, **AC | {"SeriesNumber": 6, "Units": "1CM"})
    add("coronal", 105, **AC | {"SeriesNumber": 7, "ImageType": ["DERIVED", "SECONDARY"]})
    capture = {"SOPClassUID": uid.SecondaryCaptureImageStorage, "ImageOrientationPatient": None}
    add("capture", 106, **AC | capture | {"SeriesNumber": 8})
    add("report", 107, 1, modality="SR", SOPClassUID=uid.ComprehensiveSRStorage)
    add("dose", 108, modality="RTDOSE", SOPClassUID=uid.RTDoseStorage)
    add("raw", 109, 1, SOPClassUID="1.3.12.2.1107.5.9.1", ImageOrientationPatient=None)
    (disc / "viewer").mkdir()
    (disc / "viewer" / "run.exe").write_bytes(b"MZ" + bytes(200))
    (disc / "LOCKFILE").touch()
    with ZipFile(disc / "viewer" / "program.zip", "w") as archive:
        archive.writestr("lib/program.dll", "")
    return disc / "DICOM"


@pytest.mark.parametrize("flat", [False, True])
def test_a_disc_is_one_scan_and_reads_as_its_corrected_pet(tmp_path, flat):
    scan = write_disc(tmp_path, flat=flat)
    assert find_scans(tmp_path) == [scan]
    assert value_of(scan) == value_of(tmp_path) == value_of(scan, fdg=False) == 7


def test_a_disc_with_an_index_and_one_without_its_images(tmp_path):
    disc = FileSet()
    tags = {"PatientID": "1", "StudyDate": "20240101", "StudyTime": "1200", "StudyID": "1"}
    for one in dicom_slices(filled(7), **tags | AC) + dicom_slices(filled(9), **tags | NAC):
        disc.add(one)
    disc.write(tmp_path / "whole")
    (tmp_path / "lost").mkdir()
    shutil.copy(tmp_path / "whole" / "DICOMDIR", tmp_path / "lost")
    lost, whole = find_scans(tmp_path)
    assert value_of(whole) == 7
    with pytest.raises(RefusalError, match="no DICOM images"):
        value_of(lost)


@pytest.mark.parametrize(
    "patient",
    [
        lambda n: {"PatientID": f"P{n}", "StudyInstanceUID": f"1.2.{n}"},
        lambda n: {"PatientID": "ANON", "StudyInstanceUID": f"1.2.{n}"},
        lambda n: {"PatientID": "", "StudyInstanceUID": "1.2"},
        lambda n: {"PatientID": "", "StudyInstanceUID": "", "SeriesInstanceUID": "1.1"},
    ],
)
def test_several_discs_are_one_scan_each_however_anonymised(tmp_path, patient):
    scans = [write_disc(tmp_path / f"disc{n}", n, **patient(n)) for n in (1, 2, 3)]
    assert find_scans(tmp_path) == scans
    assert [value_of(scan) for scan in scans] == [1, 2, 3]
    with pytest.raises(RefusalError, match=r"3 patients|studies|series|different images"):
        value_of(tmp_path)


def test_an_anonymous_patient_without_corrected_pet_is_not_lost(tmp_path):
    scans = [write_disc(tmp_path / name) for name in "ab"]
    write_dicom(filled(1), tmp_path / "c", **NAC)
    write_dicom(filled(1), tmp_path / "d", modality="CT")
    assert find_scans(tmp_path) == [*scans, tmp_path / "c", tmp_path / "d"]


def test_series_of_several_patients_side_by_side(tmp_path):
    for patient in "12":
        write_dicom(filled(1), tmp_path / f"{patient}_pet", PatientID=patient)
        write_dicom(filled(1), tmp_path / f"{patient}_ct", PatientID=patient, modality="CT")
    write_dicom(filled(1), tmp_path / "3_ct", PatientID="3", modality="CT")
    assert [scan.name for scan in find_scans(tmp_path)] == ["1_pet", "2_pet", "3_ct"]


def test_without_pet_each_series_is_a_scan(tmp_path):
    for number in (1, 2):
        write_dicom(filled(number), tmp_path / str(number), modality="MR", SeriesNumber=number)
    assert [value_of(scan, fdg=False) for scan in find_scans(tmp_path)] == [1, 2]


def test_a_series_split_over_folders_is_one_scan(tmp_path):
    slices = dicom_slices(filled(7, 6), NumberOfSlices=6)
    save_slices(slices[:4], tmp_path / "disc" / "000")
    save_slices(slices[4:], tmp_path / "disc" / "001")
    assert find_scans(tmp_path) == [tmp_path / "disc"]
    assert value_of(tmp_path / "disc") == 7


@pytest.mark.parametrize("ids", ["12", "11"])
def test_patients_in_one_folder_are_refused_unless_each_is_one_file(tmp_path, ids):
    for value, patient in enumerate(ids, 1):
        slices = dicom_slices(filled(value), PatientID=patient)
        save_slices(slices, tmp_path / "slices")
        save_slices([enhanced(slices)], tmp_path / "volumes")
    assert sorted(map(value_of, find_scans(tmp_path / "volumes"))) == [1, 2]
    (mixed,) = find_scans(tmp_path / "slices")
    with pytest.raises(RefusalError, match=r"2 patients|2 series"):
        value_of(mixed)


def test_two_reconstructions_are_named_and_neither_is_guessed(tmp_path):
    scan = write_disc(tmp_path)
    write_dicom(filled(8), scan / "sharp", **AC | {"SeriesNumber": 9, "SeriesDescription": "PSF"})
    assert find_scans(tmp_path) == [scan]
    with pytest.raises(RefusalError, match=r"PT 3 Brain in ac; PT 9 PSF in sharp"):
        value_of(scan)


@pytest.mark.parametrize("flat", [False, True])
@pytest.mark.parametrize("kept", [0, 60, 131, 140, 400, 560, -200, -62, -2])
def test_a_truncated_pet_is_never_replaced_by_its_neighbour(tmp_path, kept, flat):
    slices = dicom_slices(filled(7), **AC)
    folder = save_slices(slices, tmp_path if flat else tmp_path / "ac")
    write_dicom(filled(1), tmp_path if flat else tmp_path / "nac", **NAC)
    write_dicom(filled(1), tmp_path if flat else tmp_path / "ct", modality="CT")
    for cut in ([slices[-1]], slices):
        for file in (folder / file_name(one) for one in cut):
            file.write_bytes(file.read_bytes()[:kept])
        with pytest.raises(RefusalError, match=r"PT\d+ is truncated"):
            value_of(tmp_path, fdg=False)
        assert folder in find_scans(tmp_path) or find_scans(tmp_path) == [tmp_path]


def test_damage_to_the_ct_does_not_matter(tmp_path):
    scan = write_disc(tmp_path)
    before = source_sha256(scan)
    for file, kept in zip((scan / "ct").iterdir(), (0, 400, -10), strict=False):
        file.write_bytes(file.read_bytes()[:kept])
    assert find_scans(tmp_path) == [scan]
    assert (value_of(scan), source_sha256(scan)) == (7, before)


def test_the_hash_follows_the_pet_and_not_its_file_names(tmp_path):
    scan = write_disc(tmp_path)
    before = source_sha256(scan)
    file = next((scan / "ac").iterdir())
    file = file.rename(file.with_name("renamed.img"))
    assert find_scans(tmp_path) == [scan]
    assert source_sha256(scan) == before
    file.write_bytes(file.read_bytes()[:-1] + b"\1")
    assert source_sha256(scan) != before


def test_an_oversized_folder_is_refused_before_a_header_is_read(tmp_path, monkeypatch):
    write_dicom(filled(7), tmp_path)
    monkeypatch.setattr(choice, "MAX_DICOM_BYTES", 2000)
    lookups = series._read_label.cache_info()
    with pytest.raises(RefusalError, match="the limit is 2,000"):
        source_sha256(tmp_path)
    assert series._read_label.cache_info() == lookups


def test_what_may_be_a_scan_is_listed_and_refused_with_its_cause(tmp_path):
    with ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("DICOM/IM0001", "")
    (tmp_path / "b.v").write_bytes(b"MATRIX72v")
    write_dicom(filled(1, 1), tmp_path / "c", SOPClassUID=uid.ComprehensiveSRStorage)
    (tmp_path / "d").mkdir()
    (tmp_path / "d" / "IM1").write_bytes(bytes(128) + b"DICM" + bytes(1_000_000))
    causes = ["Unpack it", "Convert it", "only reports", "IM1 is truncated"]
    for scan, cause in zip(find_scans(tmp_path), causes, strict=True):
        with pytest.raises(RefusalError, match=cause):
            value_of(scan)
    (tmp_path / "a").mkdir()
    filled(1).to_filename(tmp_path / "b.nii")
    assert [scan.name for scan in find_scans(tmp_path)] == ["b.nii", "c", "d"]


def dose(text="", code="", nuclide=""):
    tags = {
        "Radiopharmaceutical": text,
        "RadiopharmaceuticalCodeSequence": [item(CodeMeaning=code)],
        "RadionuclideCodeSequence": [item(CodeMeaning=nuclide)],
    }
    return {"RadiopharmaceuticalInformationSequence": [item(**tags)]}


@pytest.mark.parametrize(
    "tags",
    [
        {},
        {"CorrectedImage": None, "Modality": ""},
        {"CorrectedImage": ["ATTN"], "SeriesDescription": "Brain (see NAC too)"},
        {"SeriesDescription": "FDG before amyloid"},
        {"SeriesDescription": "Amyloid study"} | dose("FDG"),
        {"SeriesDescription": "PET AC Nachtrag"},
        dose("FDG -- fluorodeoxyglucose", "Fluorodeoxyglucose F^18^", "^18^Fluorine"),
        dose("2-deoxy-2-[18F]fluoro-D-glucose", nuclide="Fluorine-18"),
        dose("F-18", nuclide="18F"),
        dose("F-18 -- Fluorine", nuclide="Fluorine 18"),
        dose("18F 185 MBq i.v.", "Unknown"),
        dose("Solution", "ANONYMIZED"),
        dose("x8Fk2q"),
        dose("FDG lot N13"),
        dose("F18 200MBq", nuclide="F^18^[^18^Fluorine]"),
        {"SeriesDescription": "Brain FBP FLT 4mm"},
    ],
)
def test_fdg_and_silence_are_accepted(tmp_path, tags):
    assert value_of(write_dicom(filled(7), tmp_path, **tags)) == 7


@pytest.mark.parametrize(
    ("tags", "cause"),
    [
        (NAC, "no attenuation correction"),
        ({"AttenuationCorrected": "NO"}, "no attenuation correction"),
        ({"SeriesDescription": "PET_Brain_NoAC"}, "no attenuation correction"),
        ({"modality": "CT"}, "a CT scan"),
        ({"modality": "MR"}, "an MRI scan"),
        (dose("Florbetapir"), "Florbetapir"),
        (dose("FLT"), "FLT"),
        (dose("FDOPA -- fluorodopa"), "FDOPA"),
        (dose("[18F]XY-123"), "XY-123"),
        (dose("F-18", "Sarcosine"), "Sarcosine"),
        (dose("FDG", "Flutemetamol F^18^"), "Flutemetamol"),
        (dose(nuclide="^11^Carbon"), "Carbon"),
        ({"SeriesDescription": "Brain_18FAV45"} | dose("F-18"), "AV45"),
    ],
)
def test_what_is_not_corrected_fdg_is_refused_by_name_only_for_fdg(tmp_path, tags, cause):
    write_dicom(filled(7), tmp_path, **tags)
    with pytest.raises(RefusalError, match=cause):
        value_of(tmp_path)
    assert value_of(tmp_path, fdg=False) == 7
