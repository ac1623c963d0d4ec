import nibabel
import numpy as np
import pandas as pd
import pytest
from scipy.spatial import KDTree

from data_tools.scan.reading.files import find_scans
from data_tools.simulator import simulate
from dpnn_tf.quantification import quantify
from tests.dpnn_tf.reports.looking import SCRIPT, centre, pixels, rows
from tests.synthetic.dicom import write_dicom
from tests.synthetic.losses import with_parietal_loss


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    """The folder, and the tables, for one person as they are and with a loss on either side."""
    folder = tmp_path_factory.mktemp("pages")
    controls = simulate(folder / "controls", {"HC": 20}, seed=1, voxel_mm=4.0)
    (scan,) = find_scans(simulate(folder / "person", {"HC": 1}, seed=2, voxel_mm=4.0).parent)
    for side in ("left", "right"):
        with_parietal_loss(nibabel.load(scan), side).to_filename(folder / f"{side}.nii")
    people = {"subject": [SCRIPT, "left", "right"], "path": [scan, "left.nii", "right.nii"]}
    pd.DataFrame(people).assign(age=[None, 65, 65]).to_csv(folder / "people.csv", index=False)
    return folder / "out", quantify(folder / "people.csv", folder / "out", controls=controls)


@pytest.fixture
def page_of(written, visit):
    folder, result = written
    return lambda name: visit(folder / result.scans.set_index("name")["page"][name])


def test_a_healthy_persons_page_says_so_and_what_it_rests_on(page_of):
    page = page_of(SCRIPT)
    assert page.inner_text("h1") == SCRIPT
    assert page.inner_text("#finding h2") == "No region is outside the normal range"
    assert "20 healthy controls" in page.inner_text("#basis")
    assert "this person's was not given" in page.inner_text("#basis")
    assert page.locator("#simulated").count() == 1


@pytest.mark.parametrize("side", ["left", "right"])
def test_a_loss_leads_the_page_and_is_on_its_side_in_every_picture(side, page_of, written):
    page, healthy = page_of(side), page_of(SCRIPT)
    assert page.inner_text("#low").startswith(f"Low: {side} parietal (")
    table = rows(page, "#regions tbody")
    assert table[0][1:3] == [side, "parietal"]
    regions = written[1].regions
    saved = regions["z"][regions["path"].str.endswith(f"{side}.nii")]
    shown = [float(row[5].replace("\N{MINUS SIGN}", "-")) for row in table]
    assert shown == pytest.approx(list(saved), abs=0.051)

    views = ["Left lateral", "Right lateral", "Left medial", "Right medial", "From above"]
    for caption in [*views, "+28 mm", "+42 mm", "+56 mm"]:
        for row in ("uptake", "z"):
            selector = f"img[alt='{caption}: {row}']"
            lower = read_off(page, selector, row) < read_off(healthy, selector, row) - 0.07
            marks = page.locator(f"{selector} + span b").all_inner_texts()
            if marks[1] and marks[1] != side[0].upper():
                assert lower.mean() < 0.015, (caption, row)
            else:
                assert lower.mean() > 0.02, (caption, row)
                nearest_mark = marks[0] if centre(lower)[0] < 0.5 else marks[2]
                assert nearest_mark == ("P" if marks[1] else side[0].upper()), (caption, row)


def read_off(page, selector, scale):
    """Each pixel's place on the page's own colour scale, from 0 to 1."""
    bar = pixels(page.locator(f"img[alt='Colour scale of {scale}']"))[5, 1:-1]
    # A picture that starts between two rows of pixels would be one row taller.
    to_whole_pixels = "e => { e.style.translate = `0 ${-(e.getBoundingClientRect().top % 1)}px` }"
    page.locator(selector).evaluate(to_whole_pixels)
    picture = pixels(page.locator(selector))
    places = KDTree(bar).query(picture)[1] / len(bar)
    return np.where(np.ptp(picture, axis=-1) < 30, 0.5, places)  # grey is no colour


def test_a_dicom_scans_page_names_its_patient_and_keeps_the_side(written, visit, tmp_path):
    folder, _ = written
    write_dicom(nibabel.load(folder.parent / "left.nii"), tmp_path / "disc", PatientID="ID-0042")
    result = quantify(tmp_path / "disc", tmp_path / "out", controls=folder / "prepared-controls")
    page = visit(tmp_path / "out" / result.scans["page"][0])
    assert "ID-0042" in page.inner_text("header")
    assert page.inner_text("#low").startswith("Low: left parietal")


@pytest.mark.parametrize("paper", ["A4", "Letter"])
def test_the_page_prints_on_two_sheets(paper, page_of):
    assert page_of("left").pdf(format=paper).count(b"/Type /Page\n") == 2
