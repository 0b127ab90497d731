"""What a finished job's runs hold in MLflow."""

import json
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import pytest

import novelcap
from helpers import TABLE_ROWS, cached_project
from novelcap.evaluation.run_result import Cost, RunResult
from novelcap.storage.workspace import Workspace
from novelcap.tracking.client import open_store, search
from novelcap.tracking.records import TrackedJob
from novelcap.tracking.tracker import Tracker

DAY = 24 * 3600


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    return Workspace(tmp_path_factory.mktemp("tracked")).create()


def duration(run):
    return (run.info.end_time - run.info.start_time) / 1000


def table_of(project, run, name, folder):
    path = project.mlflow_client().download_artifacts(run.info.run_id, f"tables/{name}.json", str(folder))
    table = json.loads(Path(path).read_text(encoding="utf-8"))
    return [dict(zip(table["columns"], line, strict=True)) for line in table["data"]]


def test_a_run_has_its_own_time_its_cost_and_each_images_scores(table, tmp_path, in_process):
    project = cached_project(table, tmp_path)  # so LRCN is not trained again
    job = project.job(rows={"LRCN": TABLE_ROWS["LRCN"], "People": {"model.kind": "human"}})
    novelcap.run(job, workspace=project.workspace, data=project.data)
    (lrcn,), (people,) = project.mlflow_runs(row="LRCN"), project.mlflow_runs(row="People")

    plan = project.plan(TABLE_ROWS["LRCN"])
    training, *captioning = (stage.manifest().work_seconds for stage in (plan.captioner, *plan.captions.values()))
    assert duration(lrcn) == pytest.approx(training + sum(captioning), abs=0.001)
    assert duration(people) == 0
    assert lrcn.data.metrics["cost/training_seconds"] == training
    assert 0 < lrcn.data.metrics["cost/trained_parameters"] <= lrcn.data.metrics["cost/total_parameters"]
    assert lrcn.data.tags["cost.training_hardware"] and lrcn.data.tags["cost.captioning_hardware"]
    assert [name for name in people.data.metrics if name.startswith("cost/")] == []

    captions = table_of(project, lrcn, "captions_test", tmp_path)
    assert list(captions[0])[:3] == ["image_id", "caption", "references"]
    assert fmean(line["cider"] for line in captions) == pytest.approx(lrcn.data.metrics["test/cider"], abs=0.01)
    assert lrcn.data.metrics["Test CIDEr"] == lrcn.data.metrics["test/cider"]


@pytest.mark.parametrize("status", ["FINISHED", "RUNNING"], ids=["after its end", "after a kill"])
def test_a_jobs_duration_leaves_out_the_days_between_its_runs(workspace, status):
    client, experiment = open_store(workspace)
    tags = {"novelcap.workspace": workspace.id, "job": status, "novelcap.key": status}
    parent = client.create_run(experiment, start_time=1000, tags=tags).info.run_id
    client.set_terminated(parent, status, end_time=1000 + 1000 * DAY)

    with Tracker(workspace, TrackedJob(status, status, "", "", {}, {}, "", {}, {}), print) as tracker:
        assert tracker.parent == parent

    assert DAY <= duration(client.get_run(parent)) < 2 * DAY


def test_a_run_and_each_of_its_folds_is_created_once_and_has_its_own_duration(workspace):
    row = RunResult("Ours", "Ours", "lstm_c", "paper", {}, title="Ours", key="pooled", cost=Cost(seconds=30))
    folds = [replace(row, key=str(fold), fold=fold, cost=Cost(seconds=10 * fold)) for fold in (1, 2)]
    for _ in range(2):
        with Tracker(workspace, TrackedJob("folds", "folds", "", "", {}, {}, "", {}, {}), print) as tracker:
            tracker.begin(replace(row, folds=folds, status="running"))
            tracker.record(replace(row, folds=folds))
            (stored,) = tracker.with_run_ids([replace(row, folds=folds)])

    runs = search(*open_store(workspace), {"job": "folds", "row": "Ours", "status": "finished"})
    assert {run.info.run_id: (run.data.tags["mlflow.parentRunId"], duration(run)) for run in runs} == {
        stored.run_id: (tracker.parent, 30),
        stored.folds[0].run_id: (stored.run_id, 10),
        stored.folds[1].run_id: (stored.run_id, 20),
    }
