import json

import nibabel
import numpy as np
import pytest
from nibabel.affines import from_matvec
from scipy.io import savemat

from data_tools.base.findings import RefusalError
from data_tools.base.ledger import file_sha256
from data_tools.scan.reading.files import source_sha256
from data_tools.scan.reading.loading import read_scan
from data_tools.scan.reading.options import MissingStatement, ReadingOptions

VOXELS = np.random.default_rng(0).integers(1, 999, (6, 8, 5)).astype(np.float32)
RAS = from_matvec(np.diag([2.0, 3.0, 4.0]), (-5, -9, -7))


def read(path, fdg=True, **stated):
    return read_scan(path, ReadingOptions(**stated), fdg=fdg)[0]


def in_bids(root, entities="", voxels=VOXELS):
    path = root / "sub-1" / "ses-a" / "pet" / f"sub-1_ses-a{entities}_pet.nii.gz"
    path.parent.mkdir(parents=True)
    nibabel.Nifti1Image(voxels, RAS).to_filename(path)
    return path


def test_frame_durations_are_inherited_and_the_nearest_file_wins(tmp_path):
    path = in_bids(tmp_path / "bids", "_trc-FDG", VOXELS[..., None] * np.float32([1, 5]))
    hashes = {source_sha256(path)}
    for name, durations, mean, changes in [
        ("pet.json", [9, 1], 3, False),
        ("bids/trc-PIB_pet.json", [9, 1], 3, False),
        ("bids/pet.json", [3, 1], 2, True),
        ("bids/trc-FDG_pet.json", [1, 3], 4, True),
        ("bids/sub-1/sub-1_ses-b_pet.json", [9, 1], 4, False),
        ("bids/sub-1/sub-1_pet.json", [7, 1], 1.5, True),
        ("bids/sub-1/ses-a/pet/sub-1_ses-a_trc-FDG_pet.json", None, 1.5, False),
    ]:
        fields = {"FrameDuration": durations} if durations else {"TracerName": "FDG"}
        (tmp_path / name).write_text(json.dumps(fields), "utf-8-sig")
        np.testing.assert_allclose(read(path, frames="1-2").voxels, mean * VOXELS)
        assert (source_sha256(path) not in hashes) == changes
        hashes.add(source_sha256(path))


@pytest.mark.parametrize(
    ("entities", "fields", "cause"),
    [
        ("", {"TracerName": "PIB"}, "PIB"),
        ("_trc-FDG", {"TracerName": "XY123"}, "XY123"),
        ("", {"TracerRadionuclide": "C11"}, "C11"),
        ("_trc-18FFDOPA", {}, "FDOPA"),
        ("_rec-nacstat", {}, "attenuation"),
        ("_rec-nacdyn1", {}, "attenuation"),
        ("", {"AttenuationCorrection": "None"}, "attenuation"),
        ("", {"Modality": "MR"}, "MRI"),
    ],
)
def test_what_is_not_corrected_fdg_is_refused_only_for_fdg(tmp_path, entities, fields, cause):
    path = in_bids(tmp_path, entities)
    (tmp_path / "pet.json").write_text(json.dumps(fields))
    with pytest.raises(RefusalError, match=cause):
        read(path)
    np.testing.assert_array_equal(read(path, fdg=False).voxels, VOXELS)
    assert source_sha256(path) != file_sha256(path)


@pytest.mark.parametrize(
    ("entities", "fields"),
    [
        ("_trc-a_rec-acstat", {"TracerName": "[18F]FDG", "TracerRadionuclide": "F18"}),
        ("_trc-pib", {"TracerName": "Fludeoxyglucose", "FrameDuration": [600]}),
        ("_trc-18F", {"TracerName": "n/a", "AttenuationCorrection": "CT, no scatter correction"}),
    ],
)
def test_an_ordinary_sidecar_changes_nothing(tmp_path, entities, fields):
    path = in_bids(tmp_path, entities)
    (tmp_path / "pet.json").write_text(json.dumps(fields))
    np.testing.assert_array_equal(read(path).voxels, VOXELS)
    assert source_sha256(path) == file_sha256(path)


def test_a_damaged_sidecar_is_named(tmp_path):
    (tmp_path / "pet.json").write_text('{"TracerName": "PI')
    path = in_bids(tmp_path)
    with pytest.raises(RefusalError, match=r"pet\.json is not valid JSON"):
        read(path)
    np.testing.assert_array_equal(read(path, fdg=False).voxels, VOXELS)
    assert source_sha256(path) != file_sha256(path)


@pytest.mark.parametrize("x_mm", [2, -2])
def test_spms_mat_file_settles_left_and_right(tmp_path, x_mm):
    path = tmp_path / "a.hdr"
    nibabel.AnalyzeImage(VOXELS, np.diag([2, 3, 4, 1])).to_filename(path)
    without_it = source_sha256(path)
    savemat(tmp_path / "a.mat", {"mat": from_matvec(np.diag([x_mm, 3.0, 4.0]), (1, -12, -11))})
    expected = nibabel.as_closest_canonical(nibabel.load(path))
    for stated in (None, "LAS", "RAS"):
        volume = read(path, orientation=stated)
        np.testing.assert_array_equal(volume.voxels, VOXELS[:: np.sign(x_mm)])
        np.testing.assert_allclose(volume.voxel_to_world, expected.affine)
    assert source_sha256(path) != without_it


def test_spm99s_mat_file_leaves_the_sides_open_and_a_damaged_one_is_named(tmp_path):
    path = tmp_path / "a.hdr"
    nibabel.AnalyzeImage(VOXELS, RAS).to_filename(path)
    savemat(tmp_path / "a.mat", {"M": RAS})
    with pytest.raises(RefusalError) as refused:
        read(path)
    (finding,) = refused.value.findings
    assert isinstance(finding, MissingStatement)
    assert finding.option == "orientation"
    assert "--" not in finding.problem
    (tmp_path / "a.mat").write_bytes(b"not MATLAB")
    with pytest.raises(RefusalError, match=r"a\.mat"):
        read(path)
