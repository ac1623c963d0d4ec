import shutil

import nibabel as nib
import numpy as np
import pandas as pd
import pytest

from data_tools.base.findings import RefusalError
from data_tools.records.seen import SEEN_FILE
from data_tools.simulator import simulate
from dpnn_tf import api
from serving.export.publish import publish


@pytest.fixture
def outside(tmp_path):
    sheet = simulate(tmp_path / "outside", {"PD": 3, "MSA": 3}, seed=8, voxel_mm=4.0)
    return sheet, pd.read_csv(sheet)


def test_refused_scans_are_counted_and_results_are_given_by_site(run, outside, tmp_path):
    sheet, rows = outside
    (sheet.parent / rows["path"][0]).write_bytes(b"not a scan")
    (sheet.parent / rows["path"][1]).unlink()
    rows.assign(diagnosis=rows["diagnosis"].str.lower()).to_csv(sheet, index=False)
    study = api.evaluate(run, sheet, tmp_path / "out")

    assert (study.metrics.scans, study.metrics.refused, study.description.overlap_checked) == (
        6,
        2,
        True,
    )
    assert {s: m.scans for s, m in study.metrics.by_site.items()} == dict(
        rows["site"].value_counts()
    )
    scored = study.predictions.query("status != 'refused'")
    predicted = api.load_model(run).predict(sheet.parent / scored["path"])
    np.testing.assert_allclose(scored["p_PD"], predicted["p_PD"], atol=1e-6)


def test_a_training_subjects_id_stops_it_unless_it_is_a_coincidence(run, outside, tmp_path):
    sheet, rows = outside
    rows.replace({"subject": {"sim8-0002": "SIM3-7"}}).to_csv(sheet, index=False)
    with pytest.raises(RefusalError, match="overlaps the training data in 1 subject IDs: SIM3-7"):
        api.evaluate(run / "model" / "1", sheet, tmp_path / "out")
    assert api.evaluate(run, sheet, tmp_path / "out", ids_coincide=True).metrics.scans == 6


@pytest.mark.parametrize("copied", ["scans/sim3-0001.nii.gz", "unlabelled/pool3-00001.nii.gz"])
def test_a_renamed_training_scan_stops_a_run_but_not_an_export(
    cohort, run, outside, tmp_path, copied
):
    sheet, rows = outside
    shutil.copy(cohort / copied, sheet.parent / rows["path"][4])
    with pytest.raises(RefusalError, match="1 scans, which are copies: scans/sim8-0005"):
        api.evaluate(run, sheet, tmp_path / "out")
    assert not (tmp_path / "out" / "metrics.json").exists()
    export = publish(run, tmp_path / "base")
    assert api.evaluate(export, sheet, tmp_path / "out").description.overlap_checked is False


def test_other_groups_are_reported_apart_but_a_subtype_or_a_code_is_asked_about(
    run, outside, tmp_path
):
    sheet, rows = outside
    for labels, question in (
        ({"MSA": "MSA-C"}, "subtype"),
        ({"MSA": 1, "PD": 2}, "which is which"),
    ):
        rows.replace({"diagnosis": labels}).to_csv(sheet, index=False)
        with pytest.raises(RefusalError, match=question):
            api.evaluate(run, sheet, tmp_path / "out")
    rows.assign(diagnosis=["CBD", "PD", "CBD", "unknown", "pd", "MSA"]).to_csv(sheet, index=False)
    study = api.evaluate(run, sheet, tmp_path / "out")
    metrics = study.metrics
    assert (metrics.scans, metrics.other_groups["CBD"].scans, metrics.undiagnosed) == (3, 2, 1)
    assert study.predictions["p_PD"].notna().all()


def in_other_units(scan, copy):
    image = nib.load(scan)
    nib.Nifti1Image(np.float32(image.get_fdata() / 4321), image.affine).to_filename(copy)


def test_a_rescaled_training_scan_is_found_where_there_are_fingerprints(
    cohort, run, outside, tmp_path
):
    sheet, rows = outside
    released = shutil.copytree(run, tmp_path / "run", ignore=shutil.ignore_patterns(SEEN_FILE))
    in_other_units(cohort / "scans/sim3-0001.nii.gz", sheet.parent / rows["path"][4])
    assert api.evaluate(released, sheet, tmp_path / "released").description.exact_copies_only
    with pytest.raises(RefusalError, match=r"copies: scans/sim8-0005.nii.gz \(sim3-0001\)"):
        api.evaluate(run, sheet, tmp_path / "out")
    assert not list(publish(run, tmp_path / "base").rglob(SEEN_FILE))


@pytest.mark.parametrize("copy", [shutil.copy, in_other_units])
def test_a_copy_within_the_cohort_stops_an_export_too(run, outside, tmp_path, copy):
    sheet, rows = outside
    copy(sheet.parent / rows["path"][0], sheet.parent / rows["path"][4])
    with pytest.raises(RefusalError, match=r"scored twice: sim8-0001 .* and sim8-0005"):
        api.evaluate(publish(run, tmp_path / "base"), sheet, tmp_path / "out")
