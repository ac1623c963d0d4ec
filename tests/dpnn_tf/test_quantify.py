import shutil
import subprocess
import sys

import nibabel
import numpy as np
import pandas as pd
import pytest
from nibabel.affines import apply_affine

from data_tools.base.findings import RefusalError
from data_tools.base.progress import Progress
from data_tools.scan.grid import MNI_GRID
from data_tools.scan.reading.files import find_scans
from data_tools.scan.regions import regional_means
from data_tools.simulator import simulate
from dpnn_tf.cli import main
from dpnn_tf.quantification import quantify
from tests.synthetic.losses import with_parietal_loss


class Heard(Progress):
    def __init__(self):
        self.text = ""

    def say(self, message):
        self.text += message + "\n"


@pytest.fixture(scope="module")
def sheet(tmp_path_factory):
    """15 controls and 3 patients."""
    return simulate(tmp_path_factory.mktemp("mixed"), {"HC": 15, "MSA": 3}, seed=1, voxel_mm=4.0)


@pytest.fixture(scope="module")
def healthy(sheet):
    """The controls' rows, with whole paths."""
    rows = pd.read_csv(sheet).query("diagnosis == 'HC'")
    return rows.assign(path=[str(sheet.parent / path) for path in rows["path"]])


@pytest.fixture(scope="module")
def fresh(tmp_path_factory):
    return simulate(tmp_path_factory.mktemp("fresh"), {"HC": 12}, seed=2, voxel_mm=4.0)


@pytest.fixture(scope="module")
def scan(fresh):
    return find_scans(fresh.parent)[0]


@pytest.fixture(scope="module")
def out(sheet, fresh, tmp_path_factory):
    folder = tmp_path_factory.mktemp("quantified")
    quantify(fresh, folder, controls=sheet, pages=False)
    return folder


@pytest.fixture
def controls(out):
    return out / "prepared-controls"


def dpnn(*arguments):
    with pytest.raises(SystemExit) as ended:
        main(list(map(str, arguments)))
    return ended.value.code


def test_fresh_healthy_people_have_standard_normal_scores(out):
    regions, scans = pd.read_csv(out / "regions.csv"), pd.read_csv(out / "scans.csv")
    assert list(regions)[:6] == ["path", "region", "side", "uptake", "z", "asymmetry"]
    assert len(regions) == 12 * 78
    assert scans["age"].notna().all() and (scans["controls"] == 15).all()
    maps = np.array([nibabel.load(out / name).get_fdata() for name in scans["z_map"]])
    for z in (regions["z"], maps[maps != 0]):
        assert abs(z.mean()) < 0.2
        assert z.std() == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("side", ["left", "right"])
def test_a_parietal_loss_tops_the_table_and_lies_on_its_side(side, scan, controls, tmp_path):
    image = with_parietal_loss(nibabel.load(scan), side)
    result = quantify(image, tmp_path, controls=controls, pages=False)
    top = result.regions.iloc[:2]
    assert set(zip(top["lobe"], top["side"], strict=True)) == {("parietal", side)}
    assert ((top["asymmetry"] < 0) == (side == "left")).all()
    assert result.scans["low"][0].startswith(side)
    z_map = nibabel.load(tmp_path / result.scans["z_map"][0])
    x, y, z = apply_affine(z_map.affine, np.argwhere(z_map.get_fdata() < -3.5)).mean(axis=0)
    assert (x < -10 if side == "left" else x > 10) and y < -40 and z > 24


@pytest.mark.parametrize("reference", ["global", "pons", "cerebellum"])
def test_the_table_and_the_image_are_ratios_to_the_reference(reference, scan, controls, tmp_path):
    alone = quantify(scan, tmp_path, reference=reference)
    assert alone.regions["z"].isna().all() and not list(tmp_path.glob("*.html"))
    uptake = alone.regions.groupby("region")["uptake"].mean()
    assert reference == "global" or uptake[reference] == pytest.approx(1, abs=1e-3)
    image = nibabel.load(tmp_path / alone.scans["image"][0])
    assert image.header["sform_code"] == 4
    assert np.array_equal(image.affine, MNI_GRID.voxel_to_world)
    of_image = alone.regions.assign(uptake=regional_means(image.get_fdata(), MNI_GRID))
    assert of_image.groupby("region")["uptake"].mean()["putamen"] == pytest.approx(
        uptake["putamen"], abs=1e-3
    )

    table = quantify(scan, tmp_path, reference=reference, controls=controls, pages=False).regions
    assert table.groupby("region")["uptake"].mean().equals(uptake)
    assert list(table["region"][table["z"].isna()]) == (["pons"] if reference == "pons" else [])


def test_controls_are_prepared_once_and_a_damaged_or_withdrawn_one_is_not_kept(
    out, healthy, scan, tmp_path
):
    again = shutil.copytree(out, tmp_path / "again")
    healthy.to_csv(tmp_path / "controls.csv")
    min((again / "prepared-controls").glob("*.npz")).write_bytes(b"PK")
    heard = Heard()
    age = pd.read_csv(out / "scans.csv")["age"][0]
    options = {"controls": tmp_path / "controls.csv", "pages": False, "progress": heard}
    result = quantify(scan, again, age=age, **options)
    assert "1 scans to prepare, 14 already done" in heard.text
    assert list(result.regions["z"]) == list(pd.read_csv(out / "regions.csv")["z"][:78])
    healthy[:12].to_csv(tmp_path / "controls.csv")
    quantify(scan, again, **options)
    assert len(list((again / "prepared-controls").glob("*.npz"))) == 12


def test_a_control_even_in_other_units_is_compared_with_the_others_alone(out, healthy, tmp_path):
    again, first = shutil.copytree(out, tmp_path / "again"), healthy.iloc[0]
    image = nibabel.load(first["path"])
    copy = nibabel.Nifti1Image(image.get_fdata() * 3.7, image.affine)
    own = quantify(copy, again, controls=again / "prepared-controls", pages=False)
    assert "is itself a control" in own.scans["message"][0]
    healthy[1:].to_csv(tmp_path / "others.csv")
    apart = quantify(copy, again, controls=tmp_path / "others.csv", age=first["age"], pages=False)
    assert apart.scans["message"][0] == ""
    assert own.scans["controls"][0] == apart.scans["controls"][0] == 14
    assert list(own.regions["z"]) == pytest.approx(list(apart.regions["z"]), abs=0.01)
    maps = [nibabel.load(again / result.scans["z_map"][0]).get_fdata() for result in (own, apart)]
    assert np.abs(maps[0] - maps[1]).max() < 0.02


def test_controls_are_counted_by_person(out, healthy, scan, tmp_path):
    again, listing = shutil.copytree(out, tmp_path / "again"), tmp_path / "controls.csv"
    copy = shutil.copy(healthy["path"].iloc[0], tmp_path / "copy.nii.gz")
    subjects = [f"control-{number}" for number in (*range(12), 0, 1, 2, 99)]
    pd.DataFrame({"subject": subjects, "path": [*healthy["path"], copy]}).to_csv(listing)
    heard = Heard()
    result = quantify(scan, again, controls=listing, pages=False, progress=heard)
    assert result.scans["controls"][0] == 12
    assert heard.text.count("further scan") == 3 and "is a copy of the control" in heard.text
    healthy.assign(subject=[f"control-{number % 9}" for number in range(15)]).to_csv(listing)
    with pytest.raises(RefusalError, match=r"9 healthy people .* at least 10"):
        quantify(scan, tmp_path / "few", controls=listing)
    assert not (tmp_path / "few").exists()


def test_patients_never_become_controls(sheet, healthy, scan, out, tmp_path):
    again = shutil.copytree(out, tmp_path / "again")
    healthy.assign(diagnosis="well").to_csv(tmp_path / "sheet.csv")
    with pytest.raises(RefusalError, match="None of its labels"):
        quantify(scan, again, controls=tmp_path / "sheet.csv")
    for source, overrides in (
        (tmp_path / "sheet.csv", ["data.controls=[well]"]),
        (sheet.parent, []),
    ):
        result = quantify(scan, again, controls=source, overrides=overrides, pages=False)
        assert result.scans["controls"][0] == 15
    (tmp_path / "ill/MSA").mkdir(parents=True)
    for path in find_scans(sheet.parent):
        shutil.copy(path, tmp_path / "ill/MSA")
    with pytest.raises(RefusalError, match="named after diseases: MSA"):
        quantify(scan, again, controls=tmp_path / "ill")


def test_a_plain_folder_is_all_controls_and_a_refused_one_is_named(
    out, healthy, scan, tmp_path, capsys
):
    again, folder = shutil.copytree(out, tmp_path / "again"), tmp_path / "volunteers"
    folder.mkdir()
    for path in healthy["path"]:
        shutil.copy(path, folder)
    (folder / "broken.nii").write_bytes(b"no image")
    assert dpnn("quantify", scan, "--out", again, "--controls", folder, "--age", 60) == 1
    said = capsys.readouterr().err
    assert "Refused control: " in said and "broken.nii" in said
    assert "Age was not allowed for" in said
    assert "may still be diseased" in said
    assert pd.read_csv(again / "scans.csv")["controls"][0] == 15


def test_a_refused_scan_stops_no_other_and_namesakes_keep_apart(fresh, tmp_path, capsys):
    for folder, path in zip("ab", find_scans(fresh.parent), strict=False):
        (tmp_path / folder).mkdir()
        shutil.copy(path, tmp_path / folder / "pet1.nii.gz")
    (tmp_path / "a/=empty.nii").touch()
    for _ in range(2):  # the second time, the folder also holds the first run's images
        assert dpnn("quantify", tmp_path, tmp_path / "lost.csv", "--out", tmp_path / "out") == 1
        scans = pd.read_csv(tmp_path / "out/scans.csv")
        assert list(scans["status"]) == ["refused", "ok", "ok", "refused"]
        assert len(list((tmp_path / "out").glob("pet1-*-mni.nii.gz"))) == 2
        assert "=empty.nii is empty" in capsys.readouterr().err
    assert dpnn("quantify", tmp_path / "lost.nii", "--out", tmp_path / "none") == 1
    assert pd.read_csv(tmp_path / "none/regions.csv").empty


def test_an_age_is_one_persons_and_is_not_followed_far(fresh, scan, controls, tmp_path):
    for scans, age in ((fresh.parent, 60), (scan, 1950), (scan, float("nan"))):
        with pytest.raises(RefusalError, match="--age"):
            quantify(scans, tmp_path, age=age)
    result = quantify(scan, tmp_path, controls=controls, age=5, pages=False)
    assert "far from the controls' ages" in result.scans["message"][0]


def test_a_scan_without_an_orientation_is_refused_until_it_is_stated(scan, tmp_path):
    image = nibabel.load(scan)
    nibabel.AnalyzeImage(image.get_fdata(), image.affine).to_filename(tmp_path / "old.img")
    arguments = ["quantify", tmp_path / "old.img", "--out", tmp_path / "out"]
    assert dpnn(*arguments) == 1
    expected = quantify(scan, tmp_path / "nifti").regions["asymmetry"]
    for stated in (["--orientation", "LAS"], ["--set", "data.reading.orientation=LAS"]):
        assert dpnn(*arguments, *stated) == 0
        assert pd.read_csv(tmp_path / "out/regions.csv")["asymmetry"].corr(expected) > 0.5


def test_a_table_that_the_user_has_changed_is_not_replaced(scan, tmp_path):
    quantify(scan, tmp_path)
    edited = (tmp_path / "regions.csv").read_bytes() + b"my note"
    (tmp_path / "regions.csv").write_bytes(edited)
    with pytest.raises(RefusalError, match="was changed"):
        quantify(scan, tmp_path)
    assert (tmp_path / "regions.csv").read_bytes() == edited


def test_it_loads_neither_tensorflow_nor_without_pages_matplotlib(scan, controls, tmp_path):
    code = (
        "import sys; from dpnn_tf.cli import app; app(sys.argv[1:], standalone_mode=False); "
        "assert not {'tensorflow', 'keras', 'matplotlib', 'nilearn'} & set(sys.modules)"
    )
    arguments = ["quantify", scan, "--out", tmp_path, "--controls", controls, "--no-pages"]
    subprocess.run([sys.executable, "-c", code, *arguments], check=True)
    assert len(list(tmp_path.glob("*-z.nii.gz"))) == 1
