"""MLflow's server, started with the command in docs/cluster.md, as a browser on another machine sees it."""

import os
import re
import shlex
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest
import requests
from mlflow import MlflowClient
from selenium import webdriver
from selenium.webdriver.support.wait import WebDriverWait

from multinode.rig import BIN, assert_isolated, kill_with_children, program, until

HOST, PORT = "tracker.test", 5001


def documented_command(artifacts):
    manual = (Path(__file__).parents[2] / "docs" / "cluster.md").read_text().replace("\\\n", " ")
    (line,) = re.findall(r"^mlflow (server .*)", manual, re.MULTILINE)
    line = line.replace("TRACKER", HOST).replace("5000", str(PORT)).replace("/srv/artifacts", str(artifacts))
    return [BIN / "mlflow", *shlex.split(line)]


@pytest.fixture
def experiment(tmp_path):
    """The id of an experiment with one run, on the running server."""
    assert_isolated()
    client = MlflowClient(store := f"sqlite:///{tmp_path}/mlflow.db")
    client.create_run(experiment := client.create_experiment("novelcap"), run_name="a run to list")
    # One process is enough here, and starts sooner.
    settings = {"MLFLOW_BACKEND_STORE_URI": store, "MLFLOW_WORKERS": "1", "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    server = subprocess.Popen(documented_command(tmp_path / "artifacts"), env=os.environ | settings, cwd=tmp_path)

    def answers():
        assert server.poll() is None
        with suppress(requests.RequestException), requests.Session() as session:
            session.trust_env = False
            return session.get(f"http://127.0.0.1:{PORT}/health", timeout=60).ok

    try:
        until(answers, "MLflow")
        yield experiment
    finally:
        kill_with_children(server)


def test_a_browser_lists_the_runs_under_the_servers_own_name(experiment, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    options = webdriver.ChromeOptions()
    options.binary_location = program("chromium")
    for flag in ("headless", "no-sandbox", "no-proxy-server", "disable-background-networking", "window-size=1400,1000"):
        options.add_argument(f"--{flag}")
    options.add_argument(f"--host-resolver-rules=MAP {HOST} 127.0.0.1, MAP * ~NOTFOUND")
    with webdriver.Chrome(options, webdriver.ChromeService(program("chromedriver"))) as browser:
        browser.get(f"http://{HOST}:{PORT}/#/experiments/{experiment}/runs?workflowType=machine_learning")
        wait = WebDriverWait(browser, 240, poll_frequency=2)
        assert wait.until(lambda _: "a run to list" in browser.execute_script("return document.body.textContent"))
