"""What each row cost, in the results, the page and `novelcap table`."""

import csv
import io
import json
from dataclasses import replace

import pytest
from safetensors.torch import load_file

from helpers import CPU, TABLE_ROWS, cached_project
from novelcap.evaluation.run_result import Cost
from novelcap.reports import cost, exports
from novelcap.reports.paper import paper_table
from novelcap.reports.tables import main_tables
from novelcap.stages.runner import Runner
from novelcap.storage.files import write_json
from novelcap.vision.saved_detector import load_detector
from reports.examples import made_up, write_report
from reports.screen import in_view, show, texts


def costs(project):
    return {row["row"]: row["cost"] for row in project.results("table")["rows"]}


def test_parameters_are_those_of_the_networks_from_photo_to_caption(table):
    plan = table.plan()
    captioner, (objects,) = plan.captioner, plan.captioner.objects
    own = sum(weight.numel() for weight in captioner.network().parameters())
    detector = sum(weight.numel() for weight in load_detector(objects.detector.folder, CPU).parameters())
    stored = load_file(captioner.features.backbone.folder / "weights.safetensors")
    backbone = sum(weight.numel() for name, weight in stored.items() if name.endswith(("weight", "bias")))

    lstm_c = costs(table)["LSTM-C"]
    assert (lstm_c["trained_parameters"], lstm_c["total_parameters"]) == (own + detector, own + detector + backbone)


def test_times_are_those_that_the_cached_stages_once_took(table):
    """The job found all of its stages in the cache."""
    plan = table.plan()
    captioner = plan.captioner
    trainings = [captioner, captioner.objects[0].detector, *filter(None, [captioner.language])]
    captioning = sum(stage.manifest().work_seconds for stage in plan.captions.values())
    images = sum(len(stage.rows) for stage in plan.captions.values())

    lstm_c = costs(table)["LSTM-C"]
    assert lstm_c["training_seconds"] == pytest.approx(sum(stage.manifest().work_seconds for stage in trainings))
    assert lstm_c["captioning_ms"] == pytest.approx(1000 * captioning / images)
    assert all(value for row in costs(table).values() for value in row.values())
    assert lstm_c["training_hardware"].endswith("1 thread")


def test_a_resumed_training_counts_its_earlier_work(table, tmp_path):
    def interrupt(stage, history):
        raise KeyboardInterrupt

    captioner = cached_project(table, tmp_path).plan({"train.rate": 0.01}).captioner
    with pytest.raises(KeyboardInterrupt):
        Runner(on_epoch=interrupt).ensure([captioner])
    write_json(captioner.folder / "effort.json", captioner.effort() | {"work_seconds": 5000.0})
    Runner().ensure([captioner])
    assert captioner.manifest().work_seconds > 5000


def test_the_page_and_the_table_command_show_it(table, cli, browser):
    show(browser, table.report("table"), width=390)
    browser.execute_script("cost.scrollIntoView()")
    assert set(in_view(browser, "#costs thead th")) == set(cost.TITLES.values())
    assert texts(browser, "#costs tbody th") == list(TABLE_ROWS)
    assert "unknown" not in " ".join(texts(browser, "#costs td"))
    assert "Trained parameters" in cli(table, "table", "table", "--format", "md")[1]
    chosen = cli(table, "table", "table", "--column", "cost/total_parameters=Size", "--format", "csv")[1]
    sizes = {line["model"]: int(line["Size"]) for line in csv.DictReader(io.StringIO(chosen))}
    assert sizes == {name: row["total_parameters"] for name, row in costs(table).items()}


def test_results_without_costs_show_them_as_unknown(tmp_path, cli, table):
    folder = write_report(tmp_path, made_up({"A": 10.0}))
    stored = json.loads((folder / "results.json").read_text())
    del stored["rows"][0]["cost"]
    (folder / "results.json").write_text(json.dumps(stored))
    assert (folder / "index.html").read_text().count("<td>unknown</td>") == len(cost.TITLES)
    assert "| A | unknown |" in cli(table, "table", folder, "--column", "cost/training_seconds", "--format", "md")[1]


def test_seeds_are_averaged_and_one_unknown_time_makes_the_mean_unknown():
    results = made_up({"A": 10.0}, seeds=(0, 1))
    seeds = [Cost(1200, 11_250_000, 60.0, 0.0, 2.0, "H100", "H100"), Cost(1200, 11_250_000, 120.0, 0.0, None, "A100")]
    runs = [replace(run, cost=own) for run, own in zip(results.runs, seeds, strict=True)]
    markdown = exports.table_markdown(paper_table(main_tables(replace(results, runs=runs))[0]))
    assert "| A | 1.2 k | 11.2 M | 1.5 min | none | unknown |" in markdown
    assert "Hardware: training on H100; A100; captioning on H100." in markdown
