import json
import platform
import socket

import pytest
import torch
from typer.testing import CliRunner

from novelcap.checks.node import Needs, check_node, versions
from novelcap.cli.main import app
from novelcap.commands import doctor as module
from novelcap.models.registry import kinds_without_download
from novelcap.storage.workspace import Workspace


@pytest.fixture
def doctor(table):
    """In a workspace whose MLflow store exists, since making one takes seconds."""
    return lambda *more: CliRunner().invoke(
        app, ["doctor", "--workspace", str(table.workspace), "--data", str(table.data), *more]
    )


def test_a_sound_machine_passes_every_check(doctor):
    done = doctor("--json")
    found = json.loads(done.stdout)
    assert (done.exit_code, found["ok"]) == (0, True)
    checks = {each["check"].rpartition(", ")[2]: each["status"] for each in found["checks"]}
    for name in ("tracking", "versions", "workspace", "node cache", "data", *kinds_without_download()):
        assert checks[name] == "ok"


def test_a_gpu_without_cuda_fails_with_its_node_and_the_mend(doctor, monkeypatch):
    cards = torch.cuda.device_count()
    monkeypatch.setattr(module, "card_count", lambda: cards + 1)
    done = doctor()
    (line,) = [line for line in done.stdout.splitlines() if " failed  " in line]
    assert done.exit_code == 1
    assert line.split()[:3] == [platform.node(), "GPU", str(cards)]
    assert "CUDA" in line
    assert f"checks failed, on {platform.node()}." in done.stdout


def test_a_library_at_an_untested_version_is_a_warning(doctor, monkeypatch):
    monkeypatch.setattr(module.metadata, "requires", lambda name: ["torch==1.0", "numpy>=1", "absent; extra == 'dev'"])
    (finding,) = [each for each in json.loads(doctor("--json").stdout)["checks"] if each["check"] == "libraries"]
    assert finding["status"] == "warning"
    assert f"not tested with torch {module.metadata.version('torch')} (not ==1.0). " in finding["detail"]


def test_a_node_that_differs_from_the_driver_says_how(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    workspace = Workspace(tmp_path).create()
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        needs = Needs(workspace, [tmp_path / "gone.jpg"], f"http://127.0.0.1:{not_listening.getsockname()[1]}")
        findings = check_node(needs, "another workspace's id", versions() | {"torch": "1.0"}, gpus=0, kinds=())
    assert [(each.check, each.status) for each in findings] == [
        ("versions", "failed"),
        ("workspace", "failed"),
        ("node cache", "ok"),
        ("data", "failed"),
        ("tracking", "warning"),
    ]
    assert f"torch {versions()['torch']} where the driver has 1.0" in findings[0].detail
    assert f"cannot use the workspace {tmp_path} (another folder" in findings[1].detail
    assert f"cannot read {tmp_path / 'gone.jpg'}" in findings[3].detail
