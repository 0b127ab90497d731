"""The report and the real MLflow UI in headless Chromium."""

import json
import os
import re
import shutil
import socket
import subprocess
from contextlib import contextmanager

import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.support.select import Select
from selenium.webdriver.support.wait import WebDriverWait

import novelcap
from helpers import NOVELCAP, TABLE_ROWS


@pytest.fixture(scope="module")
def browser():
    chromium, driver = shutil.which("chromium") or shutil.which("chromium-browser"), shutil.which("chromedriver")
    if not chromium or not driver:
        pytest.skip("needs chromium and chromedriver")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    flags = "headless disable-gpu disable-quic no-first-run disable-sync"
    flags += " disable-background-networking disable-component-update"
    for flag in [*flags.split(), "window-size=1400,1000", "host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]:
        options.add_argument(f"--{flag}")
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as opened:
        yield opened


def open_quietly(browser, path):
    """Opens a report with the logs of earlier pages thrown away."""
    browser.get("about:blank")
    browser.get_log("browser"), browser.get_log("performance")
    browser.get(path.as_uri())


def assert_self_contained(browser):
    assert browser.get_log("browser") == []
    events = [json.loads(entry["message"])["message"] for entry in browser.get_log("performance")]
    urls = [event["params"]["request"]["url"] for event in events if event["method"] == "Network.requestWillBeSent"]
    assert [url for url in urls if not url.startswith("data:")] == [browser.current_url]


@contextmanager
def mlflow_ui(project):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    ui = subprocess.Popen(
        [*NOVELCAP, "ui", "--port", str(port)], env=project.environment, stdout=subprocess.PIPE, text=True
    )
    try:
        assert ui.stdout.readline().startswith(f"http://127.0.0.1:{port}")
        yield f"http://127.0.0.1:{port}"
    finally:
        ui.terminate()
        ui.communicate(timeout=120)


def test_the_printed_link_compares_the_four_models(table, browser):
    link = re.search(r"http://\S+", table.cli("run", table.root / "table.yaml").stdout)[0]
    with mlflow_ui(table) as address:
        browser.get(link.replace("http://127.0.0.1:5000", address))
        wanted = ["Comparing 4 Runs", "test/f1_average", *TABLE_ROWS]
        wait, text = WebDriverWait(browser, 120, poll_frequency=2), "return document.body.textContent"
        assert wait.until(lambda _: all(each in browser.execute_script(text) for each in wanted))
        browser.get("about:blank")


def test_a_job_logs_to_a_tracking_server(project, monkeypatch):
    project.mlflow_client()
    project.compute(job := project.job())
    with mlflow_ui(project) as address:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", address.replace("://", "://ann:s3cret@"))
        for name in ("MLFLOW_TRACKING_USERNAME", "MLFLOW_TRACKING_PASSWORD"):
            monkeypatch.setenv(name, "")
        monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", "over http")
        results = novelcap.run(job, workspace=project.workspace, data=project.data)
        assert [run.info.run_id for run in project.mlflow_runs(kind="row")] == [results["run_id"][0]]
        assert novelcap.load_model(project.results()["run_id"], workspace=project.workspace).name.startswith("LSTM-C")
    written = [path for folder in ("reports", "logs") for path in (project.workspace / folder).rglob("*.*")]
    assert [path for path in written if b"s3cret" in path.read_bytes()] == []


def test_the_reports_filters_and_paired_test_work(table, browser):
    open_quietly(browser, table.report("table") / "index.html")

    def choose(**choices):
        for name, text in choices.items():
            Select(browser.find_element(By.ID, name)).select_by_visible_text(text)
        return [photo.text for photo in browser.find_elements(By.CSS_SELECTOR, "article:not([hidden])")]

    everything = choose()
    missed = choose(object="star", outcome="miss", model="LRCN")
    assert 0 < len(missed) < len(everything)
    assert all("miss: star" in text for text in missed)
    assert choose(outcome="hit") == []
    assert browser.find_element(By.ID, "count").text == f"0 of {len(everything)} photos"
    choose(first="LRCN", second="LSTM-C")
    f1 = table.results("table")["rows"][-1]["metrics"]["f1_average"]
    assert browser.find_element(By.ID, "verdict").text.startswith(f"F1: {0 - f1:.1f} (95% interval")
    assert browser.find_elements(By.CSS_SELECTOR, "#gallery .word[title$='copied']")
    assert_self_contained(browser)


def test_hostile_captions_and_names_stay_text(project, browser):
    script = "</script><script>document.title='run'</script><img src=x onerror=alert(1)>'\""
    path = project.data / "scenes" / "annotations" / "captions_val2014.json"
    path.write_text(path.read_text().replace('"caption": "', f'"caption": {json.dumps(script)[:-1]} '))
    objects = {"<script>'\"": ["star"], "=ring": ["rings"]}
    project.compute(
        job := project.job(
            {"data.held_out": objects, "description": script}, rows={script: {}, "=A1": {"model.kind": "lrcn"}}
        )
    )
    novelcap.run(job, workspace=project.workspace, data=project.data)

    open_quietly(browser, project.report() / "index.html")

    assert browser.title == "tiny · novelcap"
    assert browser.find_element(By.CSS_SELECTOR, ".references").text.startswith(script)
    assert [option.text for option in Select(browser.find_element(By.ID, "object")).options] == ["any", *objects]
    assert_self_contained(browser)
    assert "\n'=A1," in (project.report() / "table.csv").read_text()
