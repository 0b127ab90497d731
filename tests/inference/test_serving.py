import base64
import io
import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from importlib.metadata import PackageNotFoundError, packages_distributions, requires
from pathlib import Path

import mlflow
import psutil
import pytest
import requests
from mlflow.pyfunc import scoring_server
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from PIL import Image

import novelcap
from novelcap.errors import UserError


def stored_pyfunc(table):
    return next(table.workspace.glob(f"artifacts/{table.results('table')['run_id']}/artifacts/model"))


@pytest.fixture
def photos(table):
    return sorted((table.data / "scenes" / "val2014").iterdir())[:6]


def encoded(path):
    return base64.b64encode(path.read_bytes()).decode()


def blank(kind, side):
    Image.new("L" if kind == "EPS" else "1", (side, side)).save(file := io.BytesIO(), kind)
    return base64.b64encode(file.getvalue()).decode()


def modules_beyond(requirements):
    """The installed top-level modules that `pip install` of these lines would not bring."""
    brought, waiting = set(), [Requirement(line) for line in requirements]
    while waiting:
        wanted = waiting.pop()
        for extra in {"", *wanted.extras}:
            if (key := (canonicalize_name(wanted.name), extra)) not in brought:
                brought.add(key)
                with suppress(PackageNotFoundError):
                    needs = map(Requirement, requires(wanted.name) or [])
                    waiting += [need for need in needs if not need.marker or need.marker.evaluate({"extra": extra})]
    names = {name for name, _ in brought} | {"novelcap"}
    return [
        module
        for module, packages in packages_distributions().items()
        if names.isdisjoint(map(canonicalize_name, packages))
    ]


@contextmanager
def served(model, folder, config):
    """`mlflow models serve` on loopback, with no packages but the model's own requirements."""
    hidden = modules_beyond((model / "requirements.txt").read_text().split())
    assert "ray" in hidden
    (folder / "sitecustomize.py").write_text(f"import sys\nsys.modules.update(dict.fromkeys({hidden!r}))\n")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    environment = {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "PYTHONPATH": str(folder),
        "MLFLOW_PYFUNC_INFERENCE_CONFIG": config,
    }
    command = ["mlflow", "models", "serve", "-m", model, "--env-manager=local", "--host=127.0.0.1", f"--port={port}"]
    with subprocess.Popen([sys.executable, "-m", *command], cwd=folder, env=os.environ | environment) as server:
        try:
            deadline = time.monotonic() + 600
            while True:
                assert server.poll() is None and time.monotonic() < deadline, "the server did not start"
                with suppress(requests.ConnectionError):
                    requests.get(f"http://127.0.0.1:{port}/ping", timeout=600).raise_for_status()
                    break
                time.sleep(0.2)
            yield lambda body: requests.post(f"http://127.0.0.1:{port}/invocations", json=body, timeout=600)
        finally:
            children = psutil.Process(server.pid).children(recursive=True) if server.poll() is None else []
            for process in [*children, server]:
                process.terminate()
            psutil.wait_procs(children, 60)


def test_a_client_sends_its_images_over_http(table, photos, tmp_path):
    captions = novelcap.load_model("table", workspace=table.workspace).caption(photos)
    model = shutil.copytree(stored_pyfunc(table), tmp_path / "model")
    (home := tmp_path / "server").mkdir()
    with served(model, home, '{"max_image_mb": 0.1}') as post:
        assert post({"inputs": list(map(encoded, photos))}).json() == {"predictions": captions}
        data_url = f"data:image/jpeg;base64,{encoded(photos[0])}"
        assert post({"dataframe_records": [{"image": data_url}]}).json() == {"predictions": captions[:1]}
        for given, message in (
            (str(photos[0]), "Image 0 is not an image in base64, and this server reads no paths."),
            (str(photos[0].with_stem("absent")), "Image 0 is not an image in base64, and this server reads no paths."),
            (base64.b64encode(bytes(200_000)).decode(), "Image 0 has 0.2 MB, over the limit of 0.1 MB."),
            (blank("EPS", 8), "Cannot read image 0: the file is empty or not an image in a supported format."),
            (blank("PNG", 12_200), "Cannot read image 0: more than the limit of 110 megapixels, or 210 for a JPEG."),
        ):
            answer = post({"inputs": [given]})
            assert (answer.status_code, answer.json()["message"]) == (400, message)
        for images, message in (
            ([encoded(photos[0])] * 65, "The request has 65 images, over the limit of 64."),
            ([blank("PNG", 10_000)] * 11, "The request's images have 1100 megapixels, over the limit of 1000."),
        ):
            answer = post({"inputs": images})
            assert (answer.status_code, answer.json()["message"]) == (400, message)


def test_in_python_it_reads_paths_and_takes_any_number(table, photos, monkeypatch):
    monkeypatch.setattr("sys.path", list(sys.path))  # MLflow adds the model's code to it
    model = mlflow.pyfunc.load_model(str(stored_pyfunc(table)))
    wrapped = base64.encodebytes(photos[0].read_bytes()).decode()
    assert len(set(model.predict([str(photos[0]), encoded(photos[0]), wrapped]))) == 1
    with pytest.raises(UserError, match=r"absent\.jpg\) is neither a file nor an image"):
        model.predict(["absent.jpg"])
    assert len(model.predict([str(photos[0])] * 65)) == 65


def test_a_server_reads_paths_only_if_its_owner_allows_it(table, photos, monkeypatch):
    monkeypatch.setattr("sys.path", list(sys.path))
    _, environment = scoring_server.get_cmd(str(stored_pyfunc(table)))
    monkeypatch.setattr("os.environ", environment)
    with pytest.raises(UserError, match="this server reads no paths"):
        mlflow.pyfunc.load_model(str(stored_pyfunc(table))).predict([str(photos[0])])
    allowed = mlflow.pyfunc.load_model(str(stored_pyfunc(table)), model_config={"read_paths": True})
    assert allowed.predict([str(photos[0])]) == allowed.predict([encoded(photos[0])])
