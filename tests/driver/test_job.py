"""Whole jobs whose stages are already cached, so none of these starts Ray."""

import json
import shutil

import optuna
import pytest

import novelcap
from helpers import TABLE_ROWS
from novelcap.config.loader import load_job
from novelcap.storage.workspace import Workspace

pytestmark = pytest.mark.usefixtures("no_ray")
ROW_KEYS = {
    "name",
    "model",
    "params",
    "seed",
    "split",
    "status",
    "selected",
    "comparable",
    "run_id",
    "captions",
    "metrics",
    "intervals",
}


def run(project, job, overrides=()):
    project.compute(job)
    return novelcap.run(job, overrides, workspace=project.workspace, data=project.data)


def test_results_have_a_row_for_each_run_and_split(table):
    results = table.results("table")
    assert (results["format"], results["job"], results["protocol"]) == (1, "table", "heldout-custom")
    assert [(row["name"], row["split"]) for row in results["rows"]] == [
        (name, split) for name in TABLE_ROWS for split in ("val", "test")
    ]
    assert all(row.keys() >= ROW_KEYS for row in results["rows"])
    lrcn, lstm_c = results["rows"][0], results["rows"][-1]
    assert (lrcn["metrics"]["f1_average"], lstm_c["params"]["model.lambda"]) == (0, 0.2)
    assert "model.lambda" not in lrcn["params"]
    best = max((row for row in results["rows"] if row["split"] == "val"), key=lambda row: row["selection"])
    assert {row["name"] for row in results["rows"] if row["selected"]} == {best["name"]}


def test_the_captions_file_scores_as_its_row_says(table):
    row, references = (
        table.results("table")["rows"][-1],
        table.data / "scenes" / "annotations" / "captions_val2014.json",
    )
    assert novelcap.score(
        references, table.report("table") / row["captions"], ["star", "ring"], subset=True
    ) == pytest.approx(row["metrics"])


def test_mlflow_has_a_parent_and_a_child_for_each_row(table):
    (parent,), children = table.mlflow_runs("table", kind="job"), table.mlflow_runs("table", kind="row")
    by_id, client = {run.info.run_id: run for run in children}, table.mlflow_client()
    assert {run.data.tags["mlflow.parentRunId"] for run in children} == {parent.info.run_id}
    assert {run.info.status for run in [parent, *children]} == {"FINISHED"}
    for row in table.results("table")["rows"]:
        logged = by_id[row["run_id"]]
        assert (logged.info.run_name, logged.data.params["model.kind"]) == (row["name"], row["model"])
        assert {name: logged.data.metrics.get(f"{row['split']}/{name}") for name in row["metrics"]} == row["metrics"]
    dcc = next(run for run in children if run.info.run_name == "DCC")
    assert len(client.get_metric_history(dcc.info.run_id, "train/pair_loss")) == 2
    assert {"tables/transfer.json", "tables/objects_test.json"} <= {
        each.path for each in client.list_artifacts(dcc.info.run_id, "tables")
    }
    assert {"report/index.html", "report/job.yaml"} <= {
        each.path for each in client.list_artifacts(parent.info.run_id, "report")
    }
    assert {"version.torch", "version.data.train"} <= parent.data.tags.keys()


def test_running_again_computes_and_records_nothing(table, cli):
    def state():
        runs = {run.info.run_id: run.data.metrics for run in table.mlflow_runs("table")}
        return table.manifests(), runs, (table.report("table") / "results.json").stat().st_mtime_ns

    before = state()
    status, output, _ = cli(table, "run", table.root / "table.yaml")
    assert (status, state()) == (0, before)
    assert all(word in output for word in ("LRCN", "F1", "index.html", "viewStateShareKey"))


def test_check_prints_counts_and_what_is_cached(table, cli):
    status, output, _ = cli(table, "check", table.root / "table.yaml", "model.lambda=0.9")
    lines = [" ".join(line.split()) for line in output.splitlines()]
    assert (status, "training images 100" in lines) == (0, True)
    assert [line.rsplit(" ", 3)[0] for line in lines if line.endswith("to compute")] == ["captioner LSTM-C"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "flickr8k-figur4"], "Did you mean 'flickr8k-figure4'"),
        (["run", "coco-table1"], "novelcap fetch coco2014"),
        (["run", "JOB", "data.glove=none.txt"], "novelcap fetch glove"),
        (["run", "JOB", "data.glove=null"], "needs word vectors"),
        (["run", "JOB", "--recompute", "feature"], "Did you mean 'features'"),
        (["run", "JOB", "sweep.space=lambda.yaml", "sweep.objectives=[test/cider]"], "always a validation metric"),
        (["check", "JOB", "backbone.name=timm/resnet81"], "Did you mean 'timm/resnet"),
        (["report"], "No job has run"),
        (["caption", "--model", "nothing", "JOB"], "There is no model 'nothing'"),
        (["fetch", "coco14"], "Did you mean 'coco2014'"),
    ],
)
def test_a_mistake_exits_with_2_and_one_message(project, cli, arguments, message):
    status, output, errors = cli(project, *(project.job() if each == "JOB" else each for each in arguments))
    assert (status, output, errors.count("error:")) == (2, "", 1)
    assert message in errors


def test_other_settings_keep_the_earlier_report_and_pruning_keeps_the_latest(project, cli):
    run(project, project.job({"model.lambda": 0.3}))
    first = project.results()
    run(project, job := project.job({"model.lambda": 0.6}))
    (earlier,) = project.report().glob("earlier/*")
    assert json.loads((earlier / "results.json").read_text()) == first
    assert (earlier / first["rows"][0]["captions"]).exists()
    assert len(project.mlflow_runs(kind="job")) == 2
    assert cli(project, "cache", "prune")[1].startswith("Deleted 5 stages")
    assert cli(project, "cache", "list")[1].count("captioner LSTM-C") == 1
    assert cli(project, "run", job)[0] == 0


def test_a_sweep_is_extended_without_repeats_and_agrees_with_mlflow(project):
    space = project.space(
        {"model.words": {"choices": ["one_hot", "glove"]}, "model.lambda": {"linear": [0, 0.6], "step": 0.3}}
    )
    sweep = {"space": space, "sampler": "tpe", "random_trials": 2, "trials": 4, "objectives": ["f1_average", "f1/star"]}
    job = project.job({"train.epochs": 1}, sweep=sweep, seeds=[0, 1])
    first = run(project, job)
    results = novelcap.run(job, ["sweep.trials=99"], workspace=project.workspace, data=project.data)

    storage = Workspace(project.workspace).database("optuna")
    trials = optuna.load_study(study_name=None, storage=storage).trials
    assert len({tuple(trial.params.values()) for trial in trials}) == len(trials) == 6
    assert set(first["run_id"]) < set(results["run_id"])
    runs = project.mlflow_runs(kind="trial")
    assert (len(runs), len(project.mlflow_runs(kind="job"))) == (12, 1)
    for trial in trials:
        seeds = [run for run in runs if run.data.tags["trial"] == str(trial.number)]
        assert {run.data.params["model.lambda"] for run in seeds} == {str(trial.params["model.lambda"])}
        assert trial.values[0] == pytest.approx(sum(run.data.metrics["val/f1_average"] for run in seeds) / 2)
    means = {row["trial"]: 0 for row in project.results()["rows"]}
    for row in project.results()["rows"]:
        if row["split"] == "val":
            means[row["trial"]] += row["metrics"]["f1_average"] + row["metrics"]["f1/star"]
    assert (
        set(results.query("selected")["trial"])
        == set(results.query("split == 'test'")["trial"])
        == {max(means, key=means.get)}
    )


def test_quick_mode_trains_once_and_says_so(project, cli):
    job = project.job(sweep={"space": project.space({"decode.lambda": {"grid": [0.0, 1.0]}})})
    project.compute(job)
    assert "quick mode" in cli(project, "run", job)[1]
    assert len(list(project.workspace.glob("cache/captioner/*/"))) == 1
    assert (project.report() / "figure4.pdf").read_bytes().startswith(b"%PDF")
    (project.root / "space.yaml").unlink()
    assert len(load_job(project.report() / "job.yaml").rows[0].space.grid()) == 2


def test_a_sweep_minimises_a_metric_where_lower_is_better(project):
    sweep = {
        "space": project.space({"decode.max_words": {"grid": [20, 2]}}),
        "objectives": ["repeated_phrases", "cider"],
    }
    run(project, project.job(sweep=sweep))
    study = optuna.load_study(study_name=None, storage=Workspace(project.workspace).database("optuna"))
    assert [each.name for each in study.directions] == ["MINIMIZE", "MAXIMIZE"]
    assert project.results()["sweeps"][0]["pareto"] == sorted(trial.number for trial in study.best_trials)


def test_imagenet_protocol_names_classes_that_no_text_holds(project):
    changes = project.add_classes() | {
        "classifier.train.epochs": 60,
        "decode.method": "constrained",
        "decode.name_once": True,
    }
    results = run(project, project.job(changes, rows={"NOC": {"model.kind": "noc"}, "LSTM-C": {}}))
    assert project.results()["protocol"] == "imagenet"
    assert results[["novel", "accuracy", "f1/king crab"]].min().min() == 100
    captions = json.loads((project.report() / results["captions"].iloc[-1]).read_text())
    assert len(captions) == 6
    assert "king crab" in captions[0]["caption"]


def test_smoke_runs_on_a_few_images_under_its_own_name(project):
    results = run(project, project.job(smoke=True, rows=TABLE_ROWS))
    assert project.results("tiny-smoke")["counts"]["totals"]["training images"] == 12
    assert (set(results["status"]), set(results["comparable"])) == ({"finished"}, {False})


def test_report_rebuilds_from_mlflow_alone_and_compares_jobs(project, cli):
    run(project, project.job(name="one"))
    run(project, project.job({"model.kind": "noc"}, name="two"))
    page = (project.report("one") / "index.html").read_text()
    for folder in ("reports", "cache", "models"):
        shutil.rmtree(project.workspace / folder)
    assert cli(project, "report", "one")[0] == cli(project, "report", "one", "two")[0] == 0
    assert (project.report("one") / "index.html").read_text() == page
    compared = (project.report("one-vs-two") / "table.md").read_text()
    assert "one: LSTM-C" in compared
    assert "two: NOC" in compared
