import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression

from data_tools.records.index import PreparedData
from dpnn_tf import api
from dpnn_tf.config import Config, StudySettings
from dpnn_tf.methods.ssm_pca import SsmPca
from dpnn_tf.methods.table import METHODS
from dpnn_tf.study.comparison import Comparison
from dpnn_tf.study.splits import make_folds


def test_pca_from_inner_products_is_scikit_learns():
    rng = np.random.default_rng(0)
    labels = np.arange(30) % 3
    training, others = rng.normal(size=(2, 30, 50)) + np.eye(3, 50)[labels] * 3
    training, others = training - training.mean(axis=0), others - training.mean(axis=0)
    ours = next(SsmPca._candidates(training @ training.T, labels, others @ training.T))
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
