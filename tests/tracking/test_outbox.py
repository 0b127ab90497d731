"""The real MLflow client, against a small server that answers as a proxy before MLflow would."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from mlflow import MlflowClient
from mlflow.store.artifact.http_artifact_repo import HttpArtifactRepository

from novelcap.tracking import outbox
from novelcap.tracking.outbox import Outbox

HANG_UP = (None, "")


@pytest.fixture
def server(monkeypatch, tmp_path):
    """It gives `reads` and `writes` as its answers, each a status and a body."""

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, body = server.reads if self.command == "GET" else server.writes
            if status:
                self.send_response(status)
                self.send_header("Content-Length", len(body))
                self.end_headers()
                self.wfile.write(body.encode())

        do_GET = do_POST = do_PUT = answer

    monkeypatch.setattr(outbox, "_RETRY_SECONDS", 0.01)
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    monkeypatch.setenv("no_proxy", "*")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        client, artifacts = MlflowClient(address), f"{address}/api/2.0/mlflow-artifacts/artifacts/0"
        (tmp_path / "weights").write_text("1")
        server.reads = server.writes = (200, json.dumps({"experiment": {"experiment_id": "0"}}))
        server.ping = lambda: client.get_experiment("0")
        server.deliveries = {
            "tag": lambda: client.set_experiment_tag("0", "name", "value"),
            "upload": lambda: HttpArtifactRepository(artifacts).log_artifact(tmp_path / "weights"),
        }
        yield server
        server.shutdown()


@pytest.mark.parametrize("delivery", ["tag", "upload"])
@pytest.mark.parametrize(
    ("reads", "writes"),
    [(HANG_UP, HANG_UP), ((500, "down"), (500, "down")), (None, (503, "busy")), (None, (429, "slow down"))],
    ids=str,
)
def test_records_wait_out_an_outage_and_keep_their_order(server, delivery, reads, writes):
    arrived, said, well = [], [], server.reads
    server.reads, server.writes = reads or well, writes
    box = Outbox(server.ping, said.append)
    for number in range(3):
        box.send(lambda number=number: (server.deliveries[delivery](), arrived.append(number)))
    assert (box.drain(0.05), arrived) == (False, [])
    server.writes = server.reads = well
    assert (box.drain(600), arrived, box.failures) == (True, [0, 1, 2], [])
    assert said[0].startswith("MLflow is away")
    box.close()


@pytest.mark.parametrize("delivery", ["tag", "upload"])
@pytest.mark.parametrize(
    "writes",
    [
        (413, "<html>Request Entity Too Large</html>"),
        (413, '{"message": "too large"}'),
        (403, "Forbidden"),
        (400, '{"error_code": "INVALID_PARAMETER_VALUE"}'),
        (500, "the bucket is read-only"),
        HANG_UP,
    ],
    ids=str,
)
def test_a_refusal_is_no_outage_and_holds_up_no_later_record(server, delivery, writes):
    server.writes, arrived, said = writes, [], []
    box = Outbox(server.ping, said.append)
    box.send(server.deliveries[delivery])
    box.send(lambda: arrived.append(1))
    assert (box.drain(0), arrived, len(box.failures), said) == (True, [1], 1, [])
    box.close()
