import os
import shutil

import pytest
from selenium import webdriver

from helpers import cached_project
from reports.examples import TABLE1_ROWS, finish


@pytest.fixture(scope="session")
def chromium():
    binary, driver = shutil.which("chromium") or shutil.which("chromium-browser"), shutil.which("chromedriver")
    if not binary or not driver:
        pytest.skip("needs chromium and chromedriver")
    options = webdriver.ChromeOptions()
    options.binary_location = binary
    flags = "headless disable-gpu disable-quic no-first-run disable-sync"
    flags += " disable-background-networking disable-component-update"
    for flag in [*flags.split(), "host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]:
        options.add_argument(f"--{flag}")
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as opened:
        yield opened


@pytest.fixture
def browser(chromium, tmp_path):
    """Leaves a screenshot of each test's last page in that test's temporary folder."""
    yield chromium
    chromium.save_screenshot(tmp_path / "screen.png")
    chromium.get("about:blank")


@pytest.fixture(scope="session")
def swept(table, tmp_path_factory):
    """A finished job, `tiny`, with names from flickr8k-table1: one row has two seeds, and one has 11 trials."""
    project = cached_project(table, tmp_path_factory.mktemp("swept"))
    lrcn, dcc, _, noc, _, lstm_c, best_lambda = TABLE1_ROWS
    # Models this small name a novel object only when they are made to.
    forced = {"decode.method": "constrained", "decode.beam_size": 1, "decode.constraints.threshold": 0.0}
    rows = {
        lrcn: {"model.kind": "lrcn"},
        dcc: {"model.kind": "dcc"},
        noc: forced | {"model.kind": "noc", "decode.constraints.max_objects": 2},
        lstm_c: forced | {"seeds": [0, 1]},
        best_lambda: forced | {"sweep.space": "lambda-quick.yaml"},
    }
    project.compute(job := project.job(rows=rows, track="closed"))
    finish(project, job)
    return project
