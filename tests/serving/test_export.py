"""The export as we run it and as TensorFlow's C++ loader does, against Keras and NumPy."""

from dataclasses import replace

import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import example, given
from hypothesis import strategies as st
from scipy.special import logsumexp, softmax
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel
from tensorflow_serving.apis.prediction_log_pb2 import PredictionLog

from data_tools.base.findings import RefusalError
from data_tools.scan.intensity import scale_intensity
from serving.backend import InvalidInputError
from serving.card import ModelCard
from serving.export.saved_model import Expectation, export_model
from serving.export.versions import GRAPH_FILE, WARMUP_FILE, list_versions
from serving.local import LocalModel
from tests.serving.conftest import phantoms
from tests.serving.cpp_loader import CppModel
from tests.synthetic.exports import export_network


@pytest.fixture(scope="module")
def loaded(model):
    return LocalModel(model.version)


@pytest.fixture(scope="module")
def generic_loaded(generic_model):
    return LocalModel(generic_model.version)


@pytest.fixture(scope="module")
def strict_model(export_stand_in):
    """Takes its data unscaled, and is never confident enough."""
    return export_stand_in(modality="generic", intensity="none", min_confidence=0.99)


def answer(loaded, volumes):
    return loaded.run("serving_default", {"volume": np.float32(volumes)})


def log_odds(network, volumes, chosen):
    logits = np.float64(network(volumes)["logits"])
    return logits[:, chosen] - logsumexp(np.delete(logits, chosen, axis=1), axis=1)


@pytest.mark.parametrize("signature", ["serving_default", "explain"])
def test_the_export_matches_keras(model, loaded, volumes, signature):
    expected = model.network(volumes)
    probabilities = softmax(expected["logits"], axis=1)
    outputs = loaded.run(signature, {"volume": volumes})
    np.testing.assert_allclose(outputs["probabilities"], probabilities, atol=1e-5)
    np.testing.assert_allclose(outputs["projection"], expected["projection"], atol=1e-5)
    likeliest = [model.card.classes[index].encode() for index in probabilities.argmax(axis=1)]
    assert list(outputs["predicted"]) == likeliest
    assert set(outputs["status"]) == {b"ok"}
    assert set(outputs["reason"]) == {b""}


@pytest.mark.parametrize("signature", ["serving_default", "explain"])
def test_the_cpp_loader_gives_our_answers(model, loaded, volumes, signature):
    served = CppModel(model.version).run(signature, {"volume": volumes})
    ours = loaded.run(signature, {"volume": volumes})
    assert set(served) == {name for name, array in ours.items() if array.dtype == np.float32}
    for name, array in served.items():
        np.testing.assert_allclose(array, ours[name], atol=1e-5, strict=True)


def test_the_cpp_loader_runs_the_guards(model, volumes):
    with pytest.raises(RuntimeError, match="NaN") as caught:
        CppModel(model.version).run("serving_default", {"volume": volumes * np.nan})
    with pytest.raises(InvalidInputError) as ours:
        answer(LocalModel(model.version), volumes * np.nan)
    assert str(InvalidInputError(str(caught.value))) == str(ours.value)


def test_the_card_signature_gives_the_card(model, loaded):
    (served,) = loaded.run("model_card", {"ask": np.zeros(1, np.int32)})["card"]
    assert ModelCard.parse(served, "the signature") == model.card == loaded.card


def test_attribution_matches_integrated_gradients_in_keras(model, loaded, volumes):
    outputs = loaded.run("explain", {"volume": volumes * 40})
    chosen = int(outputs["probabilities"][1].argmax())
    baseline, difference = model.mean, volumes[1] - model.mean
    path = tf.constant([baseline + np.float32((k + 0.5) / 8) * difference for k in range(8)])
    with tf.GradientTape() as tape:
        tape.watch(path)
        p = tf.nn.softmax(model.network(path)["logits"])[:, chosen]
        odds = tf.math.log(p / (1 - p))
    expected = difference * tape.gradient(odds, path).numpy().mean(axis=0)
    np.testing.assert_allclose(outputs["attribution"][1], expected, atol=1e-3 * expected.max())
    start, end = log_odds(model.network, np.stack([baseline, volumes[1]]), chosen)
    assert outputs["attribution"][1].sum() == pytest.approx(end - start, abs=2e-3)


def test_attribution_lies_where_the_scan_differs_from_the_mean(strict_model):
    volume = strict_model.mean.copy()
    volume[2:5, 7:11, 4:8] *= 0.5
    outputs = LocalModel(strict_model.version).run("explain", {"volume": volume[None]})
    attribution = outputs["attribution"][0]
    assert np.abs(attribution[2:5, 7:11, 4:8]).sum() == pytest.approx(np.abs(attribution).sum())
    assert attribution.any()


def test_the_warmup_file_replays_and_holds_no_scan(model, strict_model):
    for version in (model.version, strict_model.version):
        loaded, server, replayed = LocalModel(version), CppModel(version), set()
        for record in tf.data.TFRecordDataset(str(version / WARMUP_FILE)):
            request = PredictionLog.FromString(record.numpy()).predict_log.request
            inputs = {name: tf.make_ndarray(tensor) for name, tensor in request.inputs.items()}
            assert all(np.ptp(array) == 0 for array in inputs.values())
            outputs = loaded.run(request.model_spec.signature_name, inputs)
            assert {len(array) for array in outputs.values()} == {1}
            server.run(request.model_spec.signature_name, inputs)
            replayed.add(request.model_spec.signature_name)
        assert replayed == {"serving_default", "explain", "model_card"}


def test_the_graph_needs_nothing_that_tf_serving_lacks(model):
    graph = SavedModel.FromString((model.version / GRAPH_FILE).read_bytes()).meta_graphs[0]
    used = {operation.name for operation in graph.meta_info_def.stripped_op_list.op}
    assert "Conv2D" in used
    assert not [name for name in used if "PyFunc" in name or "Xla" in name or "VarHandle" in name]


def test_a_network_that_needs_xla_is_not_exported(model, tmp_path):
    """Keras compiles grouped convolutions with XLA, and the wheel's loader would run them."""
    volume = keras.Input(model.mean.shape)
    maps = keras.layers.Conv2D(6, 1, groups=2)(volume)
    logits = keras.layers.Dense(3)(keras.layers.Flatten()(maps))
    grouped = keras.Model(volume, {"logits": logits, "projection": maps})
    with pytest.raises(ValueError, match="XLA"):
        export_network(grouped, model.card, phantoms(9), tmp_path)


def test_the_export_names_no_folder(model):
    for path in model.version.rglob("*"):
        assert path.is_dir() or str(model.run).encode() not in path.read_bytes()


@given(exponent=st.floats(-44, 37))
@example(exponent=-40)
def test_other_units_give_the_same_answer_or_none(model, loaded, generic_loaded, exponent):
    volumes = model.mean[None]
    for each in (loaded, generic_loaded):
        expected = answer(each, volumes)["probabilities"]
        try:
            scaled = answer(each, np.float64(volumes) * 10**exponent)["probabilities"]
        except InvalidInputError:
            assert abs(exponent) > 20
        else:
            np.testing.assert_allclose(scaled, expected, atol=1e-5)


def test_signed_and_empty_generic_data_are_scaled_as_in_training(generic_model, volumes):
    signed = np.stack([volumes[0] - volumes[1], -volumes[2], volumes[3] > 1, 0 * volumes[4]]) * 7
    scaled = np.float32([scale_intensity(volume, "magnitude") for volume in signed])
    np.testing.assert_allclose(
        answer(LocalModel(generic_model.version), signed)["probabilities"],
        softmax(generic_model.network(scaled)["logits"], axis=1),
        atol=1e-5,
    )


def test_unscaled_data_in_other_units_is_refused(strict_model, volumes):
    loaded = LocalModel(strict_model.version)
    assert len(answer(loaded, [volumes[0], 0 * volumes[0]])["status"]) == 2
    for factor in (1000, 0.001, 1e-42):
        with pytest.raises(InvalidInputError, match="not in the units"):
            answer(loaded, volumes * factor)
    with pytest.raises(InvalidInputError, match="NaN"):
        answer(loaded, np.where(volumes > 1, np.nan, volumes))


def test_no_output_filter_skips_the_guards(model, loaded, volumes):
    """TF Serving computes only what the outputs that are asked for depend on."""
    corner = np.zeros_like(volumes)
    corner[:, 0, 0, 0] = 5
    faults = {"NaN": volumes * np.nan, "empty": -volumes, "expects a brain": corner}
    server = CppModel(model.version)
    for output in answer(loaded, volumes):
        for message, bad in faults.items():
            inputs = {"volume": np.stack([volumes[0], bad[1]])}
            with pytest.raises(RuntimeError, match=message):
                server.run("serving_default", inputs, [output])


def test_unlike_scans_are_indeterminate_one_by_one(model, loaded, volumes):
    volumes[1] = volumes[1, :, ::-1]
    volumes[3, 3:8, 8:13, 5:11] = 0
    volumes = np.float32([scale_intensity(volume, "global_mean") for volume in volumes])
    outputs = answer(loaded, volumes)
    assert [status == b"ok" for status in outputs["status"]] == [True, False, True, False, True]
    assert b"unlike the training cohort" in outputs["reason"][1]
    scaled, features = model.parts.admit(tf.constant(volumes))
    expected = model.parts.rule.decide(tf.nn.softmax(model.network(scaled)["logits"]), features)
    np.testing.assert_allclose(outputs["unlikeness"], expected["unlikeness"], rtol=1e-3)


def test_an_export_that_departs_from_its_members_is_not_published(model, volumes, tmp_path):
    logits = model.network(volumes)["logits"].numpy() + np.float32([0.1, 0, 0])
    with pytest.raises(RefusalError, match="does not answer as the trained networks do"):
        export_model(model.parts, Expectation(volumes, logits), tmp_path)
    assert not list_versions(tmp_path)


def test_a_model_that_answers_no_scan_does_not_answer_a_certain_one(model, volumes):
    card = model.card.model_copy(update={"min_confidence": 1.0, "attainable_error": 0.12})
    _, features = model.parts.admit(tf.constant(volumes[:1]))
    decided = replace(model.parts, card=card).rule.decide(tf.constant([[1.0, 0, 0]]), features)
    assert decided["status"].numpy()[0] == b"indeterminate"
    assert b"It can show 12%" in decided["reason"].numpy()[0]


def test_low_confidence_is_indeterminate(strict_model, volumes):
    outputs = answer(LocalModel(strict_model.version), volumes)
    assert set(outputs["status"]) == {b"indeterminate"}
    assert b"below 0.990" in outputs["reason"][0]
    assert b"5%" in outputs["reason"][0]
