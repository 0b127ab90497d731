"""The links that novelcap prints, opened in Chromium on a real `novelcap ui`."""

import json
import re
import socket
import subprocess
from statistics import fmean

import pytest
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys

import novelcap
from helpers import NOVELCAP, cached_project
from reports.examples import TABLE1_ROWS, finish
from reports.screen import in_view, show, texts, wait_for

METRICS = ("f1_average", "meteor", "cider")
NAMES = ".ag-pinned-left-cols-container span[title]"
SCORES = ".ag-cell[col-id^=metrics]"
RUN_LINKS = ".ag-pinned-left-cols-container a[href*='/runs/']"
POINTS = ".scatterlayer .point"
LAPTOP = (1280, 720)


@pytest.fixture(scope="module")
def printed(swept):
    """What a running `novelcap ui` has printed: the links to the runs, and the job's rows, trials and report."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [*NOVELCAP, "ui", "--port", str(port)]
    with subprocess.Popen(command, env=swept.environment, stdout=subprocess.PIPE, text=True) as ui:
        try:
            yield [re.search(rf"http://127\.0\.0\.1:{port}/\S+", ui.stdout.readline())[0] for _ in range(4)]
        finally:
            ui.kill()
    with socket.socket() as probe:
        assert probe.connect_ex(("127.0.0.1", port)) != 0, "the server outlived `novelcap ui`"


def scores_in_view(browser, count):
    wait_for(browser, lambda: len(in_view(browser, SCORES)) == count)
    return [float(text.split()[0]) for text in in_view(browser, SCORES)]


def plotted(browser):
    """The first chart's points, once it has all eleven."""
    wait_for(browser, lambda: len(browser.find_elements(By.CSS_SELECTOR, POINTS)) >= 11)
    chart = browser.find_element(By.CSS_SELECTOR, ".js-plotly-plot")
    assert len(chart.find_elements(By.CSS_SELECTOR, POINTS)) == 11
    assert chart.rect["y"] + chart.rect["height"] < LAPTOP[1] and chart.rect["x"] + chart.rect["width"] < LAPTOP[0]
    points = "return arguments[0].data.flatMap(({ x, y }) => x.map((each, at) => [Number(each), y[at]]))"
    return dict(browser.execute_script(points, chart))


def open_a_run_and_go_back(browser):
    browser.find_element(By.CSS_SELECTOR, RUN_LINKS).click()
    wait_for(browser, lambda: "Run ID" in browser.find_element(By.TAG_NAME, "body").text)
    browser.back()


def test_a_job_prints_the_same_links_with_the_port_in_use(swept, printed, cli, no_ray):
    status, output, _ = cli(swept, "run", swept.root / "tiny.yaml")
    assert (status, re.findall(r"http://\S+", output)) == (0, printed[1:])


def test_a_port_in_use_is_refused(swept, printed, cli):
    port = re.search(r":(\d+)/", printed[0])[1]
    status, _, errors = cli(swept, "ui", "--port", port)
    assert status and f"Port {port} is in use" in errors


def test_the_front_page_leads_to_the_runs(printed, browser):
    show(browser, printed[0].partition("/#")[0], *LAPTOP)
    assert wait_for(browser, lambda: in_view(browser, RUN_LINKS)) == ["tiny"]
    assert browser.current_url.startswith(printed[0])


def test_the_rows_are_best_first_and_stay_so_after_a_reload_and_back(swept, printed, browser):
    seeds = {}
    for row in swept.results()["rows"]:
        if row["in_table"] and row["split"] == "test":
            seeds.setdefault(row["row"], []).append(row["metrics"])
    means = {name: [fmean(run[metric] for run in runs) for metric in METRICS] for name, runs in seeds.items()}

    show(browser, printed[1], *LAPTOP)
    scores = scores_in_view(browser, len(METRICS) * len(means))

    assert in_view(browser, ".ag-header-cell[col-id^=metrics]") == [f"test/{metric}" for metric in METRICS]
    names = [text.removeprefix("Group: ") for text in in_view(browser, NAMES)]
    assert sorted(names) == sorted(means)
    assert scores == pytest.approx([score for name in names for score in means[name]])
    assert scores[::3] == sorted(scores[::3], reverse=True) and scores[0] > scores[-3]
    labels = browser.find_elements(By.CSS_SELECTOR, NAMES)
    assert [each.text for each in labels if each.get_property("scrollWidth") > each.get_property("clientWidth")] == []

    browser.refresh()
    assert scores_in_view(browser, len(scores)) == scores
    browser.find_element(By.CSS_SELECTOR, ".ag-pinned-left-cols-container .ag-row span[role=button]").click()
    wait_for(browser, lambda: in_view(browser, RUN_LINKS))
    open_a_run_and_go_back(browser)
    assert scores_in_view(browser, len(scores)) == scores

    # A bookmark, opened in a browser that has never seen MLflow, keeps the reader's own order too.
    browser.find_element(By.XPATH, "//*[contains(@class, 'ag-header-cell')]//*[text()='test/cider']").click()
    wait_for(browser, lambda: "cider" in browser.current_url)
    bookmark = browser.current_url
    browser.execute_script("localStorage.clear()")
    show(browser, bookmark, *LAPTOP)
    by_cider = sorted(scores[2::3], reverse=True)
    assert by_cider != scores[2::3]
    wait_for(browser, lambda: scores_in_view(browser, len(scores))[2::3] == by_cider)
    assert browser.current_url == bookmark


def test_every_trial_is_named_and_drawn_by_its_lambda_after_a_reload_and_back(swept, printed, browser):
    trials = [row for row in swept.results()["rows"] if (row["row"], row["split"]) == (TABLE1_ROWS[-1], "val")]
    f1 = {row["params"]["decode.lambda"]: row["metrics"]["f1_average"] for row in trials}
    selection = {row["params"]["decode.lambda"]: row["selection"] for row in trials}

    show(browser, printed[2], *LAPTOP)
    assert plotted(browser) == pytest.approx(f1)
    browser.refresh()
    assert plotted(browser) == pytest.approx(f1)
    open_a_run_and_go_back(browser)
    assert plotted(browser) == pytest.approx(f1)

    links = sorted(browser.find_elements(By.CSS_SELECTOR, RUN_LINKS), key=lambda link: link.rect["y"])
    lambdas = [float(re.match(r"λ=(\S+) in ", link.get_property("textContent"))[1]) for link in links]
    assert sorted(lambdas) == pytest.approx([step / 10 for step in range(11)])
    assert [selection[value] for value in lambdas] == sorted(selection.values(), reverse=True)
    titles = in_view(browser, "[data-testid=experiment-view-compare-runs-card] h4")
    assert titles[0] == "decode.lambda vs. val/f1_average"


def test_the_compare_page_has_the_headline_metrics_on_its_first_screen(swept, printed, browser):
    rows = [row for row in swept.results()["rows"] if row["in_table"] and row["split"] == "test"][2:4]
    address, experiment = re.match(r"(.*)/experiments/(\d+)", printed[0]).groups()
    runs = json.dumps([row["run_id"] for row in rows])
    show(browser, f'{address}/compare-runs?runs={runs}&experiments=["{experiment}"]', *LAPTOP)

    cells = ".ReactVirtualized__Grid__innerScrollContainer :is(a, span)"
    wait_for(browser, lambda: len(in_view(browser, cells)) >= 9)
    shown = in_view(browser, cells)[:9]
    assert shown[::3] == ["Test CIDEr", "Test F1", "Test METEOR"]
    for column, row in enumerate(rows, 1):
        scores = [row["metrics"][metric] for metric in ("cider", "f1_average", "meteor")]
        assert [float(text) for text in shown[column::3]] == pytest.approx(scores, abs=0.06)
    names = [text.removesuffix(" seed=0") for text in in_view(browser, "td.data-value")[:2]]
    assert names == [row["name"] for row in rows]


def test_inside_mlflow_the_reports_links_work_and_its_exports_are_named(printed, browser):
    show(browser, printed[3], *LAPTOP)
    browser.switch_to.frame(wait_for(browser, lambda: browser.find_element(By.CSS_SELECTOR, "iframe")))
    (note,) = wait_for(browser, lambda: [text for text in texts(browser, "#exports") if "MLflow blocks" in text])
    assert "table.tex, table.md, table.csv" in note
    assert browser.find_elements(By.CSS_SELECTOR, "#exports a") == []

    links = browser.find_elements(By.CSS_SELECTOR, "nav a")
    assert len(links) == 7
    at_top = "return Math.abs(document.querySelector(arguments[0].hash).getBoundingClientRect().top) < 100"
    for link in reversed(links):
        link.send_keys(Keys.ENTER)
        wait_for(browser, lambda link=link: browser.execute_script(at_top, link))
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
