import shutil
from dataclasses import replace

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression

from data_tools.base.findings import RefusalError
from data_tools.records.index import PreparedData
from data_tools.scan.filters import blur
from data_tools.scan.grid import MNI_GRID
from data_tools.scan.regions import regional_means
from data_tools.simulator.anatomy import anatomy_on
from dpnn_tf import api
from dpnn_tf.config import Config, StudySettings, load_config
from dpnn_tf.methods.folds import FoldResult
from dpnn_tf.methods.ssm_pca import SsmPca
from dpnn_tf.methods.table import METHODS
from dpnn_tf.models.downsampling import AverageDown
from dpnn_tf.models.profiles import RegionalMeans
from dpnn_tf.study.comparison import Comparison
from dpnn_tf.study.recipes import COMPARED_BY_DEFAULT, comparison_plans
from dpnn_tf.study.splits import make_folds
from serving.export.publish import publish


def test_pca_from_inner_products_is_scikit_learns():
    rng = np.random.default_rng(0)
    labels = np.arange(30) % 3
    training, others = rng.normal(size=(2, 30, 50)) + np.eye(3, 50)[labels] * 3
    training, others = training - training.mean(axis=0), others - training.mean(axis=0)
    ours = next(SsmPca._candidates(training @ training.T, labels))(others @ training.T)
    pca = PCA(5, svd_solver="full").fit(training)
    model = LogisticRegression(C=0.1).fit(pca.transform(training), labels)
    np.testing.assert_allclose(ours, model.decision_function(pca.transform(others)), atol=1e-6)


@pytest.mark.parametrize("name", [name for name in METHODS if not METHODS[name].is_network])
def test_a_test_scans_score_does_not_depend_on_the_other_test_scans(prepared, name, tmp_path):
    data = PreparedData.open(prepared)
    fold = make_folds(data.index, StudySettings(inner_folds=2))[0]
    alone = type(fold)(**vars(fold) | {"test": fold.test[:1]})
    method = METHODS[name].load()(data, Config(), tmp_path)
    np.testing.assert_allclose(
        method.fit(alone).test_logits, method.fit(fold).test_logits[:1], atol=2e-3
    )


def test_compare_runs_every_kind_of_method_on_the_same_folds(blobs, tmp_path):
    quick = ["study.folds=2", "study.inner_folds=2", "finetuning.max_epochs=2", "network.width=4"]
    quick += ["pretraining.max_epochs=1", "pretraining.least_batches=1"]
    data = api.prepare(blobs(), tmp_path / "data", config="generic").folder
    methods = ["ssm-pca", "tensor-svm", "paper", "resnet3d"]
    studies = api.compare(data, tmp_path / "out", methods=methods, overrides=quick)

    assert list(studies) == methods
    assert len({tuple(study.predictions["fold"]) for study in studies.values()}) == 1
    assert studies["ssm-pca"].metrics.accuracy == 1
    gap = Comparison.read(tmp_path / "out" / "comparison.json").differences["paper"]["accuracy"]
    assert gap.value == pytest.approx(studies["paper"].metrics.accuracy - 1)
    assert gap.interval[0] <= gap.value <= gap.interval[1]
    assert (tmp_path / "out" / "report.html").exists()
    projection = api.load_model(tmp_path / "out" / "paper").card.typical_projections["left"]
    assert projection.shape == (12, 9, 1)
    for name in ("ssm-pca", "resnet3d"):
        assert not api.load_model(tmp_path / "out" / name).card.typical_projections


@pytest.fixture(scope="module")
def linear(prepared, tmp_path_factory):
    return api.compare(prepared, tmp_path_factory.mktemp("linear"), methods=["ssm-pca", "regions"])


@pytest.mark.parametrize("name", ["ssm-pca", "regions"])
def test_a_baselines_dense_layer_gives_the_logits_of_its_inner_products(prepared, linear, name):
    data, config = PreparedData.open(prepared), load_config(prepared / "config.yaml")
    fold = make_folds(data.index, config.study)[1]
    result = FoldResult.load(linear[name].folder / "folds" / "fold-2.npz")
    network = METHODS[name].load().build(config, data.index.preprocessing, 3)
    network.set_weights(result.weights)
    volumes = np.stack([data.read(scan).volume for scan in fold.test])
    np.testing.assert_allclose(network.whole()(volumes)["logits"], result.test_logits, atol=2e-3)
    assert linear[name].metrics.balanced_accuracy > 0.65


@pytest.mark.parametrize("name", ["ssm-pca", "regions"])
def test_a_baseline_is_a_model_without_a_projection(cohort, linear, name, tmp_path):
    sheet = pd.read_csv(cohort / "labels.csv")[:10]
    model = api.load_model(publish(linear[name].folder, tmp_path))
    answers = model.predict([cohort / path for path in sheet["path"]])
    assert (answers["predicted"] == sheet["diagnosis"]).mean() >= 0.7
    explanation = model.explain(cohort / sheet["path"][0])
    assert explanation.prediction.projection is None
    assert explanation.attribution.get_fdata().any()


def test_the_msa_pattern_is_low_in_the_putamen_and_scores_msa_high(prepared, linear):
    folder, grid = linear["ssm-pca"].folder, PreparedData.open(prepared).index.preprocessing.grid
    pattern = nib.load(folder / "patterns" / "1-MSA.nii.gz")
    np.testing.assert_allclose(pattern.affine, grid.voxel_to_world)
    assert pattern.get_fdata()[anatomy_on(grid).mask("putamen")].mean() < -1
    scores = pd.read_csv(folder / "scores.csv")
    assert len(scores) == 60
    assert scores.groupby("diagnosis")["z_MSA"].mean().idxmax() == "MSA"


def test_controls_of_no_class_shape_the_components_and_other_diagnoses_do_not(prepared, tmp_path):
    data = PreparedData.open(prepared)
    fold = make_folds(data.index, StudySettings(inner_folds=2))[0]
    method = METHODS["regions"].load()(data, Config(), tmp_path)

    def logits_with(diagnosis):
        others = tuple(scan.model_copy(update={"diagnosis": diagnosis}) for scan in fold.test[1:])
        return method.fit(replace(fold, test=fold.test[:1], others=others)).test_logits

    alone = method.fit(replace(fold, test=fold.test[:1])).test_logits
    np.testing.assert_array_equal(logits_with("AD"), alone)
    assert np.abs(logits_with("HC") - alone).max() > 1e-3


def test_the_first_releases_ssm_pca_stands_or_is_fitted_again(prepared, linear, tmp_path):
    ignored = shutil.ignore_patterns("model")
    old = shutil.copytree(linear["ssm-pca"].folder, tmp_path / "ssm-pca", ignore=ignored)
    for file in (old / "folds").iterdir():
        replace(FoldResult.load(file), weights={}).save(file)
    api.compare(prepared, tmp_path, methods=["ssm-pca"])
    assert not (old / "model").exists()
    (old / "metrics.json").unlink()
    api.compare(prepared, tmp_path, methods=["ssm-pca"])
    assert api.load_model(old).card.provenance.recipe == "ssm-pca"


@pytest.mark.parametrize("voxel_mm", [2, 4])
def test_regional_means_of_a_shrunk_scan_are_those_of_the_scan(voxel_mm):
    grid = MNI_GRID.with_voxel_size(voxel_mm)
    volume = blur(anatomy_on(grid).uptake.astype("f4"), 6 / voxel_mm)
    means = RegionalMeans(grid.model_dump())(AverageDown(48)(volume[None]))[0]
    np.testing.assert_allclose(means, regional_means(volume, grid), rtol=0.04)


def test_regions_are_refused_on_generic_data_and_left_out_by_default(blobs, tmp_path):
    data = api.prepare(blobs(), tmp_path, config="generic").folder
    assert "regions" not in comparison_plans(data, COMPARED_BY_DEFAULT, None, ())
    with pytest.raises(RefusalError, match="needs FDG"):
        comparison_plans(data, ["regions"], None, ())
