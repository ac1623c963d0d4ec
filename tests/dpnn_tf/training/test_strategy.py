"""What is set and said about the devices. No GPU is needed."""

import pytest
import tensorflow as tf

from dpnn_tf.training import strategy


@pytest.mark.parametrize(("gpus", "expected"), [([], []), (["GPU:0"], [False, "deterministic"])])
def test_a_gpu_computes_in_float32_and_deterministically(monkeypatch, gpus, expected):
    settings, experimental = [], tf.config.experimental
    monkeypatch.setattr(tf.config, "list_physical_devices", lambda kind: gpus)
    monkeypatch.setattr(experimental, "enable_tensor_float_32_execution", settings.append)
    monkeypatch.setattr(
        experimental, "enable_op_determinism", lambda: settings.append("deterministic")
    )
    strategy.default_strategy.__wrapped__()
    assert settings == expected


@pytest.mark.parametrize(
    ("reason", "expected"), [(None, "the CPU"), ("it is hidden", "the CPU, because it is hidden")]
)
def test_an_idle_gpu_is_explained(monkeypatch, reason, expected):
    on_cpu = tf.distribute.MirroredStrategy(["CPU:0"])
    monkeypatch.setattr(tf.config, "list_physical_devices", lambda kind: [])
    monkeypatch.setattr(strategy, "why_no_gpu", lambda: reason)
    assert strategy.describe(on_cpu) == expected
