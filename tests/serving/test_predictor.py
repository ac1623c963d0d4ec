"""One predictor, on disk and over gRPC."""

import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Event

import grpc
import nibabel as nib
import numpy as np
import pytest
from scipy.special import softmax
from tensorflow_serving.apis import prediction_service_pb2_grpc

from data_tools.base.findings import RefusalError
from data_tools.base.progress import SILENT
from serving.connection import Address, ConnectionOptions
from serving.export.publish import publish
from serving.grpc import client
from serving.grpc.server import EmbeddedServer
from serving.grpc.services import Services
from serving.grpc.watcher import VersionWatcher
from serving.predictor import load_predictor


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(client, "RETRY_WAITS_S", (0.01, 0.01))


def probabilities(predictions):
    return np.array([list(prediction.probabilities.values()) for prediction in predictions])


@contextmanager
def custom_server(base, before=lambda context: None, credentials=None):
    """The real services, with a hook before each prediction, or behind TLS. Yields the port."""

    class Hooked(Services):
        def Predict(self, request, context):
            before(context)
            return super().Predict(request, context)

    server = grpc.server(ThreadPoolExecutor(4))
    services = Hooked("dpnn", VersionWatcher(base, SILENT))
    prediction_service_pb2_grpc.add_PredictionServiceServicer_to_server(services, server)
    if credentials:
        port = server.add_secure_port("127.0.0.1:0", credentials)
    else:
        port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    try:
        yield port
    finally:
        server.stop(0).wait()


def test_files_come_back_in_order_and_a_refusal_stops_nothing(generic_model, scan_files, volumes):
    scan_files[1].write_bytes(scan_files[1].read_bytes()[:500])
    scans = [str(scan_files[0]), scan_files[1], nib.load(scan_files[2]), *scan_files[3:]] * 3
    predictions = list(load_predictor(generic_model.run).predict(scans))
    assert [prediction.path for prediction in predictions] == [*map(str, scan_files)] * 3
    assert [prediction.status for prediction in predictions[:5]] == ["ok", "refused", *["ok"] * 3]
    refused = predictions[1]
    assert (refused.predicted, refused.probabilities, bool(refused.message)) == (None, {}, True)
    np.testing.assert_allclose(
        probabilities(predictions[12:]),
        softmax(generic_model.network(volumes[2:])["logits"], axis=1),
        atol=1e-5,
    )


def test_one_scan_needs_no_list_and_explain_adds_the_maps(generic_model, scan_files, volumes):
    (prediction,) = load_predictor(generic_model.run).predict(str(scan_files[0]), explain=True)
    np.testing.assert_allclose(prediction.volume, volumes[0], atol=1e-5)
    assert prediction.attribution.shape == volumes[0].shape


def test_local_and_remote_agree(generic_model, scan_files, volumes):
    with EmbeddedServer(generic_model.run, port=0) as server:
        local, remote = load_predictor(generic_model.run), load_predictor(server.url)
        assert remote.card == local.card
        given = [volumes[0], volumes[1] * np.nan, volumes[2, 1:], volumes[3, :, ::-1]]
        here, there = (
            [*predictor.predict(scan_files, explain=True), *predictor.predict_volumes(given)]
            for predictor in (local, remote)
        )
    assert [p.status for p in there[5:]] == ["ok", "refused", "refused", "indeterminate"]
    for ours, theirs in zip(here, there, strict=True):
        assert (ours.status, ours.predicted) == (theirs.status, theirs.predicted)
        assert ours.message == theirs.message
        assert theirs.probabilities == pytest.approx(ours.probabilities, abs=1e-5)
        if ours.attribution is not None:
            np.testing.assert_allclose(theirs.attribution, ours.attribution, atol=1e-5)
            np.testing.assert_allclose(theirs.projection, ours.projection, atol=1e-5)


def test_a_predictor_keeps_to_its_version(base, generic_model, volumes):
    with EmbeddedServer(base, port=0) as server:
        earlier = load_predictor(server.url)
        before = probabilities(earlier.predict_volumes(volumes))
        publish(generic_model.run, base)
        while 2 not in server.versions.loaded:
            np.testing.assert_array_equal(probabilities(earlier.predict_volumes(volumes)), before)
        np.testing.assert_array_equal(probabilities(earlier.predict_volumes(volumes)), before)
        assert load_predictor(server.url).card == generic_model.card
        assert load_predictor(f"{server.url}/1").card == earlier.card != generic_model.card


def test_another_model_at_the_same_address_is_noticed(model, generic_model, volumes, monkeypatch):
    monkeypatch.setattr(client, "RETRY_WAITS_S", (0.2,) * 10)
    with EmbeddedServer(model.run, port=0) as server:
        predictor = load_predictor(server.url)
    port = int(server.target.rpartition(":")[2])
    with EmbeddedServer(generic_model.run, port=port), pytest.raises(RefusalError, match="another"):
        list(predictor.predict_volumes(volumes))


def test_a_server_that_is_down_is_one_line(unused_port):
    with pytest.raises(RefusalError, match="down") as caught:
        load_predictor(f"grpc://127.0.0.1:{unused_port}/dpnn")
    assert "\n" not in str(caught.value)


def test_a_wrong_name_or_version_is_named(model):
    with EmbeddedServer(model.run, port=0) as server:
        for ending, message in (("x", "no model called dpnnx"), ("/7", "version 7")):
            with pytest.raises(RefusalError, match=message):
                load_predictor(server.url + ending)


def test_a_proxy_setting_does_not_divert_scans(model, unused_port, monkeypatch):
    for name in ("no_proxy", "no_grpc_proxy"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("grpc_proxy", f"http://127.0.0.1:{unused_port}")
    with EmbeddedServer(model.run, port=0) as server:
        assert load_predictor(server.url).card == model.card


PASSING_FAULTS = {
    grpc.StatusCode.UNAVAILABLE: "down, busy or out of reach",
    grpc.StatusCode.RESOURCE_EXHAUSTED: "too busy",
    grpc.StatusCode.FAILED_PRECONDITION: "another caller",
}


@pytest.mark.parametrize("code", PASSING_FAULTS)
def test_a_passing_fault_is_retried_a_bounded_number_of_times(model, volumes, code):
    faults = []

    def fail_while_faults_remain(context):
        if faults:
            context.abort(faults.pop(), "not now")

    with custom_server(model.run, fail_while_faults_remain) as port:
        predictor = load_predictor(f"grpc://127.0.0.1:{port}/dpnn")
        faults += [code] * 2
        assert next(predictor.predict_volumes(volumes[:1])).status == "ok"
        faults += [code] * 4
        with pytest.raises(RefusalError, match=PASSING_FAULTS[code]):
            next(predictor.predict_volumes(volumes[:1]))
    assert len(faults) == 1


def test_a_message_that_is_too_large_is_not_taken_for_a_busy_server(model, volumes, monkeypatch):
    monkeypatch.setattr("serving.grpc.server.MAX_MESSAGE_BYTES", 1000)
    with EmbeddedServer(model.run, port=0) as server, pytest.raises(RefusalError, match="size"):
        list(load_predictor(server.url).predict_volumes(volumes))


def test_a_model_without_a_card_is_not_ours(model):
    def no_such_signature(context):
        context.abort(grpc.StatusCode.FAILED_PRECONDITION, "Serving signature key not found.")

    with (
        custom_server(model.run, no_such_signature) as port,
        pytest.raises(RefusalError, match="not a dpnn-tf model"),
    ):
        load_predictor(f"grpc://127.0.0.1:{port}/dpnn")


def test_a_server_that_hangs_meets_the_deadline(model):
    release = Event()
    with custom_server(model.run, lambda _: release.wait(30)) as port:
        with pytest.raises(RefusalError, match=r"within 0\.2 s"):
            load_predictor(f"grpc://127.0.0.1:{port}/dpnn", connection=ConnectionOptions(0.2))
        release.set()


@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl makes the test's certificates")
def test_tls_checks_both_ends(model, tmp_path):
    def identity(name):
        certificate, key = tmp_path / f"{name}.crt", tmp_path / f"{name}.key"
        request = "req -x509 -newkey rsa:2048 -nodes -days 1 -addext subjectAltName=IP:127.0.0.1"
        files = ["-subj", f"/CN={name}", "-keyout", key, "-out", certificate]
        subprocess.run(["openssl", *request.split(), *files], check=True, capture_output=True)
        return certificate, key

    (server_crt, server_key), (client_crt, client_key) = identity("server"), identity("client")
    credentials = grpc.ssl_server_credentials(
        [(server_key.read_bytes(), server_crt.read_bytes())], client_crt.read_bytes(), True
    )
    with custom_server(model.run, credentials=credentials) as port:

        def connect(scheme, *files):
            url = f"{scheme}://127.0.0.1:{port}/dpnn"
            return load_predictor(url, connection=ConnectionOptions(10, *files))

        assert connect("grpcs", server_crt, client_crt, client_key).card == model.card
        for message, arguments in [
            ("out of reach", ("grpcs", client_crt, client_crt, client_key)),
            ("out of reach", ("grpcs", server_crt)),
            ("out of reach", ("grpc",)),
            ("not encrypted", ("grpc", server_crt)),
            ("go together", ("grpcs", server_crt, client_crt)),
            ("cannot be used for TLS", ("grpcs", tmp_path / "absent.crt")),
            ("cannot be used for TLS", ("grpcs", server_crt, client_crt, server_key)),
        ]:
            with pytest.raises(RefusalError, match=message):
                connect(*arguments)


def test_addresses():
    assert Address.parse("grpcs://[::1]:443/pet/3") == Address("[::1]:443", "pet", 3, True)
    for url in ("grpc://a/dpnn", "grpc://a:1", "grpc://a:70000/b", "http://a:1/b", "grpc:/a:1/b"):
        with pytest.raises(RefusalError, match="HOST:PORT/NAME"):
            load_predictor(url)
