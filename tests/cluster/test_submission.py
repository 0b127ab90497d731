"""What can be checked of a submission without a cluster. tests/multinode has the rest."""

import json
import shlex
import subprocess
from importlib.metadata import version
from pathlib import Path

import pytest
import yaml

from novelcap.cluster import preflight
from novelcap.cluster.bundle import JOB, REQUEST, write_bundle
from novelcap.config import shipped
from novelcap.config.loader import load_job
from novelcap.storage.workspace import Workspace

MANIFESTS = shipped.folder("jobs") / "cluster"


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("flickr8k-table1", {}),
        ("flickr8k-sweep", {"smoke": True}),
        ("imagenet-mini-table2", {"only_rows": ["NOC, captions"]}),
    ],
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


def test_a_users_own_model_goes_along(tmp_path, monkeypatch):
    (tmp_path / "my_model.py").write_text("")
    monkeypatch.syspath_prepend(tmp_path)
    (folder := tmp_path / "bundle").mkdir()
    runtime = write_bundle(folder, load_job("flickr8k-base", ["model.kind=my_model:Mine"]), [], {})
    assert [Path(each).name for each in runtime["py_modules"]] == ["novelcap", "my_model.py"]


def test_a_node_with_other_versions_or_without_the_data_is_named(tmp_path):
    workspace = Workspace(tmp_path).create()
    assert preflight.inspect(preflight.Needs(workspace, []), workspace.id, preflight.versions()) == ([], [])
    needs, expected = preflight.Needs(workspace, [tmp_path / "gone.jpg"]), preflight.versions() | {"torch": "1.0"}
    problems, _ = preflight.inspect(needs, "another workspace's id", expected)
    assert [each.split(" (")[0] for each in problems] == [
        f"it has torch {preflight.versions()['torch']}, and the driver has 1.0",
        f"it cannot use the workspace {tmp_path}",
        f"it cannot read {tmp_path / 'gone.jpg'}",
    ]


def test_the_manifests_agree_with_the_project():
    spec = yaml.safe_load((MANIFESTS / "rayjob.yaml").read_text())["spec"]
    _, _, job, *arguments = shlex.split(spec["entrypoint"])
    assert load_job(job, [each for each in arguments if "=" in each]).job.resources.train.gpus == 1
    assert spec["rayClusterSpec"]["rayVersion"] == version("ray")
    copied = [line.split()[1:-1] for line in (MANIFESTS / "Dockerfile").read_text().splitlines() if line[:4] == "COPY"]
    assert all((MANIFESTS.parents[1] / name).exists() for names in copied for name in names)
    assert subprocess.run(["bash", "-n", MANIFESTS / "slurm.sbatch"]).returncode == 0
