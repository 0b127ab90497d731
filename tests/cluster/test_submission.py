"""What can be checked of a submission without a cluster. tests/multinode has the rest."""

import gzip
import json
import shlex
import subprocess
import threading
from contextlib import contextmanager, nullcontext
from http.server import BaseHTTPRequestHandler, HTTPServer
from importlib.metadata import version
from pathlib import Path

import jsonschema
import pytest
import yaml

from novelcap.cluster.bundle import JOB, REQUEST, write_bundle
from novelcap.cluster.submit import Jobs
from novelcap.config import shipped
from novelcap.config.loader import load_job
from novelcap.errors import UserError
from novelcap.storage.files import write_text

MANIFESTS = shipped.folder("jobs") / "cluster"


@pytest.mark.parametrize(
    ("name", "options"), [("flickr8k-table1", {}), ("flickr8k-sweep", {"smoke": True}), ("imagenet-mini-table2", {})]
)
def test_a_bundle_holds_the_same_job(tmp_path, name, options):
    def plain(file):
        return [
            (row.name, row.job.model_dump(exclude={"sweep": {"space"}}), row.space and row.space.parameters)
            for row in file.rows
        ]

    file = load_job(name, ["train.epochs=7"], **options)
    runtime = write_bundle(tmp_path, file, ["--data", "/a b"], {})
    assert plain(load_job(Path(runtime["working_dir"], JOB))) == plain(file)
    assert json.loads(Path(runtime["working_dir"], REQUEST).read_text())["arguments"] == ["--data", "/a b"]
    assert Path(runtime["py_modules"][0], "shipped", "dashboards", "report.html").exists()


def test_a_run_of_one_row_is_sent_as_part_of_the_whole_job(tmp_path):
    file = load_job("flickr8k-table1", ["rows.DCC.model.kind=not_installed:Mine"])
    work = write_bundle(tmp_path, file, [], {}, only_rows=["LRCN"])["working_dir"]
    assert [row.name for row in load_job(Path(work, JOB)).rows] == [row.name for row in file.rows]
    assert json.loads(Path(work, REQUEST).read_text())["arguments"] == ["--row=LRCN"]


def test_a_users_own_code_goes_along_with_all_that_it_imports(tmp_path, monkeypatch):
    sources = {
        "sent_model.py": "import numpy\nimport sent_layers",
        "sent_layers.py": "def build():\n    from sent_tools.sizes import WIDTH",
        "sent_tools/sizes.py": "WIDTH = 8",
        "sent_metric.py": "import sent_words",
        "sent_words.py": "",
        "left_behind.py": "",
    }
    for name, source in sources.items():
        write_text(tmp_path / name, source)
    monkeypatch.syspath_prepend(tmp_path)
    file = load_job("flickr8k-base", ["model.kind=sent_model:Mine", "evaluate.metrics=[chair, 'sent_metric:Mine']"])

    sent = [Path(each) for each in write_bundle(tmp_path / "bundle", file, [], {})["py_modules"][1:]]

    assert {each.name for each in sent} == {name.partition("/")[0] for name in sources} - {"left_behind.py"}
    assert all(each.exists() for each in sent)
    with pytest.raises(UserError, match="Cannot find no_such_module to send along"):
        write_bundle(tmp_path / "other", load_job("flickr8k-base", ["model.kind=no_such_module:Mine"]), [], {})


@contextmanager
def dashboard(token):
    """Answers as Ray's dashboard does, which refuses any token when it has none itself."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            sent = self.headers["Authorization"] or None
            self.send_response(200 if sent == (token and f"Bearer {token}") else 403 if sent and token else 401)
            self.end_headers()
            self.wfile.write(json.dumps({"ray_version": version("ray")}).encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize(
    ("wanted", "variables", "message"),
    [
        ("secret", {}, "wants its token. Set RAY_AUTH_TOKEN"),
        ("secret", {"RAY_AUTH_TOKEN": "other"}, "the one in RAY_AUTH_TOKEN is another"),
        (None, {"RAY_AUTH_TOKEN": "other"}, "runs without authentication.* Set RAY_AUTH_MODE=disabled"),
        (None, {"RAY_AUTH_TOKEN": "other", "RAY_AUTH_MODE": "disabled"}, None),
        (None, {}, None),
        ("secret", {"RAY_AUTH_TOKEN": "secret"}, None),
    ],
)
def test_each_refusal_names_its_own_cause(tmp_path, monkeypatch, wanted, variables, message):
    for name in ("RAY_AUTH_TOKEN", "RAY_AUTH_MODE", "RAY_AUTH_TOKEN_PATH"):
        monkeypatch.delenv(name, raising=False)
    for name, value in (variables | {"HOME": str(tmp_path), "no_proxy": "127.0.0.1"}).items():
        monkeypatch.setenv(name, value)
    with dashboard(wanted) as address, pytest.raises(UserError, match=message) if message else nullcontext():
        assert Jobs(address).address == address
    with pytest.raises(UserError, match=f"Nothing answers at {address}"):
        Jobs(address)


def test_the_manifests_agree_with_the_project():
    spec = yaml.safe_load((MANIFESTS / "rayjob.yaml").read_text())["spec"]
    _, _, job, *arguments = shlex.split(spec["entrypoint"])
    assert load_job(job, [each for each in arguments if "=" in each]).job.resources.train.gpus == 1
    assert spec["rayClusterSpec"]["rayVersion"] == version("ray")
    assert spec["rayClusterSpec"]["authOptions"] == {"mode": "token"}
    copied = [line.split()[1:-1] for line in (MANIFESTS / "Dockerfile").read_text().splitlines() if line[:4] == "COPY"]
    assert all((MANIFESTS.parents[1] / name).exists() for names in copied for name in names)
    assert subprocess.run(["bash", "-n", MANIFESTS / "slurm.sbatch"]).returncode == 0


def closed(schema):
    """Kubernetes drops a field that a schema does not name, which would hide a misspelt one."""
    if isinstance(schema, dict):
        schema = {key: closed(value) for key, value in schema.items()}
        if schema.get("type") == "object" and "properties" in schema:
            schema.setdefault("additionalProperties", False)
    return schema


@pytest.mark.realdata
def test_the_ray_job_is_valid_for_kuberay(real_data):
    definition = gzip.decompress((real_data / "kuberay" / "ray.io_rayjobs.yaml.gz").read_bytes())
    versions = yaml.load(definition, getattr(yaml, "CSafeLoader", yaml.SafeLoader))["spec"]["versions"]
    (schema,) = (closed(each["schema"]["openAPIV3Schema"]) for each in versions if each["name"] == "v1")
    validator, text = jsonschema.Draft4Validator(schema), (MANIFESTS / "rayjob.yaml").read_text()
    validator.validate(yaml.safe_load(text))
    assert not validator.is_valid(yaml.safe_load(text.replace("authOptions", "authOption")))
