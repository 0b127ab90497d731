import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from helpers import NOVELCAP

LOOPBACK = {"127.0.0.1", "::1", "::ffff:127.0.0.1"}


def watched(command, environment):
    if not shutil.which("unshare") or not shutil.which("ip"):
        pytest.skip("needs Linux with unshare and iproute2")
    unshare = ["unshare", "--net", *(["--map-root-user"] if os.geteuid() else [])]
    if subprocess.run([*unshare, "true"], capture_output=True).returncode:
        pytest.skip("network namespaces are not allowed here")
    watcher = [*unshare, sys.executable, Path(__file__).with_name("watch_network.py")]
    done = subprocess.run([*watcher, *command], env=environment, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout), done.stderr


def test_the_watcher_sees_a_request_and_an_open_listener():
    script = """
import contextlib, socket, time, urllib.request
server = socket.create_server(("0.0.0.0", 0))
with contextlib.suppress(OSError):
    urllib.request.urlopen("http://novelcap.invalid/")
time.sleep(5)
"""
    seen, _ = watched([sys.executable, "-c", script], os.environ)
    assert seen["requests"] == ["GET http://novelcap.invalid/ HTTP/1.1"]
    assert "0.0.0.0" in seen["listeners"]


@pytest.mark.ray
def test_a_job_on_the_embedded_ray_stays_on_loopback(project):
    """Ray Data, Ray Train with one and with two workers, Tune, MLflow and the report, from an empty workspace."""
    rows = {
        "LRCN": {"model.kind": "lrcn", "resources.train": {"workers": min(2, os.cpu_count()), "cpus": 1}},
        "LSTM-C": {"sweep.space": project.space({"model.lambda": {"grid": [0.2, 1.0]}})},
    }
    (home := project.root / "home").mkdir()

    seen, output = watched([*NOVELCAP, "run", project.job(rows=rows)], project.environment | {"HOME": str(home)})

    assert seen["status"] == 0, output
    assert (seen["requests"], seen["unroutable"]) == ([], 0)
    assert set(seen["listeners"]) | set(seen["peers"]) <= LOOPBACK
    assert seen["peers"], "Ray's own connections should have been seen"
    assert [path for path in home.rglob("*") if "ray" in str(path.relative_to(home))] == []
    assert [row["status"] for row in project.results()["rows"]] == ["finished"] * 5
    assert (project.report() / "figure4.png").exists()
    assert "Traceback" not in output
    assert "PlacementGroupCleaner" not in (project.workspace / "logs" / "tiny.log").read_text()
    engines = {}
    for entry in project.cache.entries():
        engines.setdefault(entry.stage, set()).add(entry.manifest().engine)
    assert engines["features"] == engines["objects"] == {"Ray Data"}
    assert engines["detector"] == engines["language"] == {"Ray Train"}
    assert engines["captioner"] == {"Ray Train", "Ray Tune"}
    assert engines["captions"] == {"Ray Data", "Ray Tune"}
    assert re.search(r"detector mil: done in .*, by Ray Train on 1 worker \(127\.0\.0\.1, \d CPUs?\)", output)
