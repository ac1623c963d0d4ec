"""What is particular to the embedded server: versions, limits, ports and stopping."""

import os
import shutil
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import numpy as np
import pytest
import tensorflow as tf
import yaml
from google.protobuf import text_format
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from tensorflow_serving.apis.get_model_status_pb2 import GetModelStatusRequest
from tensorflow_serving.apis.model_service_pb2_grpc import ModelServiceStub
from tensorflow_serving.apis.predict_pb2 import PredictRequest
from tensorflow_serving.apis.prediction_service_pb2_grpc import PredictionServiceStub
from tensorflow_serving.config.model_server_config_pb2 import ModelServerConfig

import serving
from data_tools.base.findings import RefusalError
from data_tools.base.progress import Progress
from serving.backend import InvalidInputError
from serving.connection import MAX_MESSAGE_BYTES, Address
from serving.export.publish import SERVING_IMAGE, publish, serving_commands
from serving.export.versions import GRAPH_FILE
from serving.grpc import services
from serving.grpc.server import EmbeddedServer
from serving.grpc.watcher import KEPT_VERSIONS, VersionWatcher
from serving.grpc.wire import read_tensor, reply_tensor
from serving.local import LocalModel


class Log(Progress):
    def __init__(self):
        self.lines = []

    def say(self, message):
        self.lines.append(message)


def connect(target, stub=PredictionServiceStub):
    return stub(grpc.insecure_channel(target, [("grpc.enable_http_proxy", 0)]))


def request_for(volumes):
    tensor = tf.make_tensor_proto(volumes)
    return PredictRequest(model_spec={"name": "dpnn"}, inputs={"volume": tensor})


@pytest.fixture
def held(monkeypatch):
    """Once this is called, predictions signal `entered` and wait for `release`."""
    entered, release, run = threading.Event(), threading.Event(), LocalModel.run

    def wait_then_run(*arguments):
        entered.set()
        assert release.wait(30)
        return run(*arguments)

    def hold():
        monkeypatch.setattr(LocalModel, "run", wait_then_run)
        return entered, release

    yield hold
    release.set()


def test_a_new_version_drops_no_request(base, generic_model, volumes):
    with EmbeddedServer(base, port=0) as server, ThreadPoolExecutor(4) as pool:
        stub, request = connect(server.target), request_for(volumes)

        def call_until_version_3(_):
            seen = [stub.Predict(request, timeout=30).model_spec.version.value]
            while seen[-1] < 3 and len(seen) < 100_000:
                seen.append(stub.Predict(request, timeout=30).model_spec.version.value)
            return seen

        histories = pool.map(call_until_version_3, range(4))
        for _ in range(2):
            publish(generic_model.run, base)
        assert all(seen == sorted(seen) and seen[-1] == 3 for seen in histories)


def test_a_broken_version_is_passed_over_until_it_is_whole(base, generic_model):
    log = Log()
    watcher = VersionWatcher(base, log)
    shutil.copytree(generic_model.version, base / "2")
    os.truncate(base / "2" / GRAPH_FILE, 1000)
    (base / "3").touch()
    watcher.refresh()
    watcher.refresh()
    assert (list(watcher.loaded), sorted(watcher.failed)) == ([1], [2, 3])
    assert sum("Version 2 is not served" in line for line in log.lines) == 1

    shutil.copyfile(generic_model.version / GRAPH_FILE, base / "2" / GRAPH_FILE)
    watcher.refresh()
    assert (list(watcher.loaded), list(watcher.failed)) == ([2, 1], [3])


def test_status_reports_a_broken_version(base):
    (base / "2").mkdir()
    with EmbeddedServer(base, port=0) as server:
        request = GetModelStatusRequest(model_spec={"name": "dpnn"})
        reply = connect(server.target, ModelServiceStub).GetModelStatus(request, timeout=30)
    broken, good = reply.model_version_status
    assert (broken.version, broken.state, good.state) == (2, broken.END, good.AVAILABLE)
    assert broken.status.error_code


def test_removing_a_version_rolls_back_and_removing_all_changes_nothing(model, base):
    watcher = VersionWatcher(base, Log())
    newest = [publish(model.run, base) for _ in range(2)][-1]
    watcher.refresh()
    assert list(watcher.loaded) == [3, 2]
    shutil.rmtree(newest)
    watcher.refresh()
    assert list(watcher.loaded) == [2, 1]
    shutil.rmtree(base)
    watcher.refresh()
    assert list(watcher.loaded) == [2, 1]


def test_nothing_that_works_is_a_refusal(base):
    (base / "1" / GRAPH_FILE).unlink()
    with pytest.raises(RefusalError, match="missing"):
        EmbeddedServer(base, port=0)


def test_it_listens_on_loopback_and_a_port_in_use_is_refused(model):
    with EmbeddedServer(model.run, port=0) as server:
        host, port = server.target.split(":")
        assert host == "127.0.0.1"
        with pytest.raises(RefusalError, match="Cannot listen"):
            EmbeddedServer(model.run, port=int(port))
    with pytest.raises(RefusalError, match="Cannot listen"):
        EmbeddedServer(model.run, port=70000)


def test_a_full_queue_is_unavailable_and_recovers(model, volumes, held):
    with EmbeddedServer(model.run, port=0) as server:
        stub, request = connect(server.target), request_for(volumes[:1])
        _, release = held()
        turned_away = threading.Semaphore(0)
        calls = [stub.Predict.future(request, 30) for _ in range(services.MAX_ADMITTED + 8)]
        for call in calls:
            call.add_done_callback(lambda _: turned_away.release())
        assert all(turned_away.acquire(timeout=30) for _ in range(8))
        release.set()
        codes = [call.code() for call in calls]
        assert codes.count(grpc.StatusCode.OK) == services.MAX_ADMITTED
        assert codes.count(grpc.StatusCode.UNAVAILABLE) == 8
        assert stub.Predict(request, timeout=30).outputs["status"].string_val == [b"ok"]


def test_sizes_are_bounded(model, volumes):
    def repeated(batch):
        tensor = tf.make_tensor_proto(1.0, shape=[1, *volumes.shape[1:]])
        tensor.tensor_shape.dim[0].size = batch
        return tensor

    with EmbeddedServer(model.run, port=0) as server:
        stub = connect(server.target)
        for tensor, code in [
            (repeated(services.MAX_BATCH), grpc.StatusCode.OK),
            (repeated(services.MAX_BATCH + 1), grpc.StatusCode.INVALID_ARGUMENT),
            (repeated(10**12), grpc.StatusCode.INVALID_ARGUMENT),
            (repeated(-1), grpc.StatusCode.INVALID_ARGUMENT),
            (np.ones(MAX_MESSAGE_BYTES // 4, np.float32), grpc.StatusCode.RESOURCE_EXHAUSTED),
        ]:
            assert stub.Predict.future(request_for(tensor), 30).code() == code


def test_sigterm_drains(model, volumes, held):
    calls, handler = [], signal.getsignal(signal.SIGTERM)

    class Operator(Progress):
        def say(self, message):
            if message.startswith("Serving at"):
                entered, self.release = held()
                stub = connect(Address.parse(message.split()[-1]).target)
                calls.append(stub.Predict.future(request_for(volumes), 30))
                assert entered.wait(30)
                signal.raise_signal(signal.SIGTERM)
            elif message.startswith("Stopping"):
                threading.Timer(0.3, self.release.set).start()

    EmbeddedServer(model.run, port=0, progress=Operator()).serve_until_signalled()
    assert calls[0].code() == grpc.StatusCode.OK
    assert signal.getsignal(signal.SIGTERM) == handler


@given(
    hnp.arrays(
        st.sampled_from([np.float32, np.float64, np.int32, np.int64, np.bool_]),
        hnp.array_shapes(min_dims=0, min_side=0, max_side=40),
    )
)
def test_tensors_cross_the_wire_as_tensorflow_writes_and_reads_them(array):
    ours = reply_tensor(array)
    assert not ours.tensor_content
    np.testing.assert_array_equal(tf.make_ndarray(ours), array)
    for tensor in (ours, tf.make_tensor_proto(array)):
        np.testing.assert_array_equal(read_tensor(tensor), array, strict=True)


def test_a_short_typed_field_repeats_and_a_long_one_is_refused():
    tensor = tf.make_tensor_proto([1.0, 2.0], shape=[4])
    assert read_tensor(tensor).tolist() == [1, 2, 2, 2]
    tensor.tensor_shape.dim[0].size = 1
    with pytest.raises(InvalidInputError):
        read_tensor(tensor)


def test_every_deployment_is_of_our_tensorflow_and_skips_a_broken_version(tmp_path):
    folder, tag = Path(serving.__file__).parent, SERVING_IMAGE.partition(":")[2]
    assert tag.split(".")[:2] == tf.__version__.split(".")[:2]
    assert f"TAG: {tag}-gpu\n" in (folder / "compose.yaml").read_text(encoding="utf-8")
    dockerfile = (folder / "Dockerfile").read_text(encoding="utf-8")
    for deployment in (dockerfile, serving_commands(tmp_path)["TF Serving"]):
        assert "--max_num_load_retries=0" in deployment


def test_the_deployment_files_agree_and_publish_on_loopback():
    folder = Path(serving.__file__).parent
    config = text_format.Parse(
        (folder / "models.config").read_text(encoding="utf-8"), ModelServerConfig()
    )
    (served,) = config.model_config_list.config
    assert served.model_version_policy.latest.num_versions == KEPT_VERSIONS
    assert f"ARG TAG={SERVING_IMAGE.partition(':')[2]}\n" in (folder / "Dockerfile").read_text(
        encoding="utf-8"
    )
    for service in yaml.safe_load((folder / "compose.yaml").read_text(encoding="utf-8"))[
        "services"
    ].values():
        assert [port.split(":")[0] for port in service["ports"]] == ["127.0.0.1"] * 2
        assert [volume["target"] for volume in service["volumes"]] == [served.base_path]
