"""The links that novelcap prints, opened in Chromium on a real `novelcap ui`."""

import re
import socket
import subprocess
import time
from statistics import fmean

import pytest
from selenium.webdriver.common.by import By

import novelcap
from helpers import NOVELCAP, cached_project
from reports.examples import TABLE1_ROWS, finish
from reports.screen import in_view, show, texts, wait_for

METRICS = ("f1_average", "meteor", "cider")
NAMES = ".ag-pinned-left-cols-container span[title]"


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture(scope="module")
def printed(swept):
    """What a running `novelcap ui` has printed: the links to the runs, to the job's rows and to its trials."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [*NOVELCAP, "ui", "--port", str(port)]
    with subprocess.Popen(command, env=swept.environment, stdout=subprocess.PIPE, text=True) as ui:
        try:
            yield [re.search(rf"http://127\.0\.0\.1:{port}/\S+", ui.stdout.readline())[0] for _ in range(3)]
        finally:
            ui.kill()
    deadline = time.monotonic() + 300
    while is_listening(port):
        assert time.monotonic() < deadline, "the server outlived `novelcap ui`"
        time.sleep(0.2)


def test_a_job_prints_the_same_links_with_the_port_in_use(swept, printed, cli, no_ray):
    status, output, _ = cli(swept, "run", swept.root / "tiny.yaml")
    assert (status, re.findall(r"http://\S+", output)) == (0, printed[1:])


def test_a_port_in_use_is_refused(swept, printed, cli):
    port = re.search(r":(\d+)/", printed[0])[1]
    status, _, errors = cli(swept, "ui", "--port", port)
    assert status and f"Port {port} is in use" in errors


def test_the_address_leads_to_the_runs(printed, browser):
    show(browser, printed[0])
    assert wait_for(browser, lambda: in_view(browser, ".ag-cell[col-id*='Run Name'] a")) == ["tiny"]


def test_the_first_link_shows_the_rows_best_first(swept, printed, browser):
    seeds = {}
    for row in swept.results()["rows"]:
        if row["in_table"] and row["split"] == "test":
            seeds.setdefault(row["row"], []).append(row["metrics"])
    means = {name: [fmean(run[metric] for run in runs) for metric in METRICS] for name, runs in seeds.items()}

    show(browser, printed[1])
    headings = [f"test/{metric}" for metric in METRICS]
    wait_for(browser, lambda: len(in_view(browser, ".ag-cell[col-id^=metrics]")) == len(METRICS) * len(means))

    assert in_view(browser, ".ag-header-cell[col-id^=metrics]") == headings
    names = [text.removeprefix("Group: ") for text in in_view(browser, NAMES)]
    values = [float(text.split()[0]) for text in in_view(browser, ".ag-cell[col-id^=metrics]")]
    assert sorted(names) == sorted(means)
    assert values == pytest.approx([value for name in names for value in means[name]])
    assert values[::3] == sorted(values[::3], reverse=True) and values[0] > values[-3]
    labels = browser.find_elements(By.CSS_SELECTOR, NAMES)
    assert [each.text for each in labels if each.get_property("scrollWidth") > each.get_property("clientWidth")] == []


def test_the_second_link_draws_f1_against_lambda_for_every_trial(swept, printed, browser):
    trials = [row for row in swept.results()["rows"] if (row["row"], row["split"]) == (TABLE1_ROWS[-1], "val")]
    f1 = {row["params"]["decode.lambda"]: row["metrics"]["f1_average"] for row in trials}

    show(browser, printed[2])
    wait_for(browser, lambda: len(browser.find_elements(By.CSS_SELECTOR, ".scatterlayer .point")) >= 11)

    lambdas = [float(text.removeprefix("Group: ")) for text in in_view(browser, NAMES)]
    assert sorted(lambdas) == pytest.approx([step / 10 for step in range(11)])
    selection = {row["params"]["decode.lambda"]: row["selection"] for row in trials}
    assert [selection[each] for each in lambdas] == sorted(selection.values(), reverse=True)
    assert (
        in_view(browser, "[data-testid=experiment-view-compare-runs-card] h4")[0] == "decode.lambda vs. val/f1_average"
    )
    chart = browser.find_element(By.CSS_SELECTOR, ".js-plotly-plot")
    assert chart.rect["y"] + chart.rect["height"] < 900 and chart.rect["x"] + chart.rect["width"] < 1440
    points = "return arguments[0].data.flatMap(({ x, y }) => x.map((each, at) => [Number(each), y[at]]))"
    assert dict(browser.execute_script(points, chart)) == pytest.approx(f1)
    assert len(chart.find_elements(By.CSS_SELECTOR, ".scatterlayer .point")) == 11


def test_inside_mlflow_the_report_names_its_exports(swept, printed, browser):
    run = printed[0].replace("/runs?", f"/runs/{swept.results()['run_id']}/artifacts/report/index.html?")
    show(browser, run)
    browser.switch_to.frame(wait_for(browser, lambda: browser.find_element(By.CSS_SELECTOR, "iframe")))
    (note,) = wait_for(browser, lambda: [text for text in texts(browser, "#exports") if "MLflow blocks" in text])
    assert "table.tex, table.md, table.csv" in note
    assert browser.find_elements(By.CSS_SELECTOR, "#exports a") == []
    browser.switch_to.default_content()


def test_a_job_logs_to_a_tracking_server(table, printed, tmp_path, monkeypatch):
    project = cached_project(table, tmp_path)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", printed[0].partition("/#")[0].replace("://", "://ann:s3cret@"))
    for name in ("MLFLOW_TRACKING_USERNAME", "MLFLOW_TRACKING_PASSWORD"):
        monkeypatch.setenv(name, "")
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", "over http")
    results = finish(project, project.job())
    assert [run.info.run_id for run in project.mlflow_runs(kind="row")] == [results["run_id"][0]]
    assert novelcap.load_model(project.results()["run_id"], workspace=project.workspace).name.startswith("LSTM-C")
    written = [path for folder in ("reports", "logs") for path in (project.workspace / folder).rglob("*.*")]
    assert [path for path in written if b"s3cret" in path.read_bytes()] == []
