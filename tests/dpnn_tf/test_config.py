from pathlib import Path

import pytest

from data_tools.base.findings import RefusalError
from dpnn_tf.config import RECIPES, flatten, load_config
from dpnn_tf.methods.table import METHODS
from dpnn_tf.study.recipes import comparison_plans, config_for


def changes(recipe, base="paper"):
    ours, theirs = (flatten(load_config(name).model_dump()) for name in (recipe, base))
    return {key: value for key, value in ours.items() if value != theirs[key] and key != "name"}


def test_the_papers_baselines_differ_from_it_in_one_key():
    assert changes("bl1") == {"pretraining.loss": "mse"}
    assert changes("bl2") == {"pretraining.loss": "none"}
    assert changes("paper-weighted") == {"finetuning.balance_classes": True}


@pytest.mark.parametrize("recipe", RECIPES)
def test_a_saved_config_reads_back_the_same(recipe, tmp_path):
    config = load_config(recipe, ["data.class_map={MSA-P: MSA, 'no': 'ja ü'}"])
    (tmp_path / "config.yaml").write_text(config.to_yaml(), encoding="utf-8")
    assert load_config(tmp_path / "config.yaml") == config


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_users_file_extends_the_default_and_overrides_come_last(tmp_path, encoding):
    text = "network:\r\nstudy:\r\n seed: 4\r\n folds: 3\r\npretraining: {learning_rate: 1e-3}"
    (tmp_path / "mine.yaml").write_bytes(text.encode(encoding))
    config = load_config(tmp_path / "mine.yaml", ["study.seed=7"])
    assert (config.name, config.network) == ("mine", load_config().network)
    assert (config.study.seed, config.study.folds, config.pretraining.learning_rate) == (7, 3, 1e-3)


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("finetuning.weight_dekay=1", "Did you mean finetuning.weight_decay?"),
        ("Study.seed=1", "Did you mean study"),
        ("data.reading.frame=2", "Did you mean data.reading.frames?"),
        ("study.folds=1", "study.folds: It is 1. Input should be greater than or equal to 2"),
        ("pretraining.learning_rate=.nan", "finite"),
        ("study.seed", "There is no value"),
        ("study.seed=[", "not valid YAML"),
    ],
)
def test_a_mistake_is_named(override, message):
    with pytest.raises(RefusalError) as error:
        load_config("default", [override])
    assert message in str(error.value)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("study: {seed: 1}\nstudy: {folds: 3}", "study is given twice"),
        ("- paper", "not a config"),
        ("", "empty"),
        ("extends: mine.yaml", "extends itself"),
        ("extends: papr", "neither a config file nor a built-in recipe"),
    ],
)
def test_a_faulty_file_is_named(tmp_path, text, message):
    (tmp_path / "mine.yaml").write_text(text)
    with pytest.raises(RefusalError, match=message):
        load_config(tmp_path / "mine.yaml")


@pytest.fixture
def data(tmp_path):
    config = load_config("generic", ["data.voxel_mm=3", "study.folds=4"])
    (tmp_path / "config.yaml").write_text(config.to_yaml())
    return tmp_path


@pytest.mark.parametrize("recipe", [None, "paper", "generic"])
def test_later_commands_keep_the_prepared_data_section_and_folds(data, recipe):
    config = config_for(data, recipe, [])
    assert (config.name, config.data.voxel_mm, config.study.folds) == (recipe or "generic", 3, 4)


@pytest.mark.parametrize("recipe", [None, "generic"])
def test_the_data_section_cannot_be_changed_later(data, recipe):
    with pytest.raises(RefusalError, match=r"data\.voxel_mm: The data section is fixed"):
        config_for(data, recipe, ["data.voxel_mm=2"])


def test_overrides_may_be_a_list_one_string_or_a_mapping():
    forms = (["study.seed=3"], "study.seed=3", {"study.seed": 3}, {"study": {"seed": 3}})
    assert [load_config("paper", form).study.seed for form in forms] == [3] * 4


def test_a_misspelt_method_is_shown_the_baselines_too(data):
    with pytest.raises(RefusalError, match=r"--methods ssm_pca: .* tensor-svm, ssm-pca"):
        comparison_plans(data, "default, ssm_pca", None, [])


def test_compared_methods_share_their_folds(data):
    (data / "mine.yaml").write_text("study: {seed: 9}")
    configs = comparison_plans(data, ["default", "ssm-pca", str(data / "mine.yaml")], None, [])
    assert {name: plan.config.name for name, plan in configs.items()} == {
        "default": "generic",
        "ssm-pca": "ssm-pca",
        "mine": "mine",
    }
    assert len({str(plan.config.study) for plan in configs.values()}) == 1


@pytest.mark.parametrize(
    ("kind", "message"), [("resnet3d", "pretraining.loss must be none"), ("ssm-pca", "Choose")]
)
def test_a_network_that_cannot_be_trained_is_named(data, kind, message):
    with pytest.raises(RefusalError, match=message):
        config_for(data, None, [f"network.kind={kind}"])


def test_a_config_named_like_a_baseline_trains_its_network(data):
    (data / "ssm-pca.yaml").write_text("extends: paper")
    (plan,) = comparison_plans(data, [str(data / "ssm-pca.yaml")], None, []).values()
    assert (plan.config.name, plan.entry) == ("ssm-pca", METHODS["paper"])


def test_two_overrides_of_one_mapping_merge():
    overrides = ["data.class_map={MSA-P: MSA}", "data.class_map={MSA-C: MSA}"]
    assert load_config("default", overrides).data.class_map == {"MSA-P": "MSA", "MSA-C": "MSA"}


def test_a_released_runs_config_means_what_it_did():
    config = load_config(Path(__file__).with_name("format_1") / "run" / "config.yaml")
    network = config.network
    assert (network.map_side, network.realign_step, network.whitened_patterns) == (None, 1, 5)
    assert not network.start_at_factors
    assert (network.linear_probe, config.pretraining.statistics_scans) == (False, 400)
