"""Whole jobs with sweeps, whose trials run in this process."""

import re

import optuna
import pytest

import novelcap
from helpers import cached_project
from novelcap.config.loader import load_job
from novelcap.driver.prepare import prepare
from novelcap.driver.runs import choose
from novelcap.errors import UserError
from novelcap.planning.runs import Run
from novelcap.storage.workspace import Workspace
from sweeps.stand_in import without_ray

LAMBDAS = {"decode.lambda": {"linear": [0, 1]}}


@pytest.fixture
def project(table, tmp_path, monkeypatch, in_process):
    project = cached_project(table, tmp_path)
    project.handed_out = without_ray(monkeypatch)
    # Saving MLflow's form of the model takes seconds, and has tests of its own.
    monkeypatch.setattr("novelcap.driver.publish._pyfunc_writer", lambda model: None)
    return project


def run(project, job, *overrides):
    """Its trials' rows on validation."""
    novelcap.run(job, list(overrides), workspace=project.workspace, data=project.data)
    name = load_job(job, overrides).job.name
    return [row for row in project.results(name)["rows"] if row["split"] == "val"]


def lambdas(rows):
    return [row["params"]["decode.lambda"] for row in rows]


def test_a_report_holds_the_trials_that_its_job_file_draws(project):
    job = project.job(sweep={"space": project.space(LAMBDAS), "trials": 4, "random_trials": 2})
    first = run(project, job)
    assert "4 trials (2 random, 2 tpe)" in (project.report() / "index.html").read_text()

    other = run(project, job, "sweep.sampler=random", "sweep.seed=7", "sweep.trials=2")
    assert len(other) == 2 and not set(lambdas(other)) & set(lambdas(first))
    assert "2 trials (random)" in (project.report() / "index.html").read_text()
    assert lambdas(run(project, project.report() / "job.yaml", "name=afresh")) == lambdas(other)

    project.handed_out.clear()
    (fewer,) = run(project, job, "sweep.trials=1")
    assert lambdas([fewer]) == lambdas(first[:1])
    for mark in ("in_report", "in_table", "best"):
        marked = project.mlflow_runs(**{mark: "true", "mlflow.parentRunId": project.results()["run_id"]})
        assert [each.info.run_id for each in marked] == [fewer["run_id"]]

    assert run(project, job) == first
    assert project.handed_out == []
    assert len(project.mlflow_runs(in_report="true", **{"mlflow.parentRunId": project.results()["run_id"]})) == 4
    studies = optuna.get_all_study_summaries(Workspace(project.workspace).database("optuna"))
    assert [study.n_trials for study in studies] == [4, 2, 2]


def test_the_job_file_of_a_timed_sweep_has_its_number_of_trials(project, monkeypatch):
    # Each trial that is handed out takes a minute.
    monkeypatch.setattr("novelcap.sweeps.trials.time", type("Clock", (), {}))
    monkeypatch.setattr("novelcap.sweeps.trials.time.monotonic", lambda: 60 * len(project.handed_out), raising=False)
    sweep = {"space": project.space({"decode.lambda": {"grid": [0.1, 0.2, 0.3]}}), "minutes": 1.5, "concurrency": 1}
    assert lambdas(run(project, project.job(rows={"timed": {"sweep": sweep}}))) == [0.1, 0.2]
    settings = load_job(project.report() / "job.yaml").rows[0].job.sweep
    assert (settings.sampler, settings.trials, settings.minutes) == ("grid", 2, None)


def test_two_sweeps_run_side_by_side(project):
    rows = {
        name: {
            "sweep": {"space": project.space({"decode.lambda": {"grid": [0.1, 0.9]}}), "concurrency": 1},
            "decode.max_words": words,
        }
        for name, words in (("short", 3), ("long", 9))
    }
    assert [row["status"] for row in run(project, project.job(rows=rows))] == ["finished"] * 4
    assert project.handed_out == [0, 0, 1, 1]


def test_the_objectives_pick_the_winner_and_the_terminal_marks_their_front(project, cli):
    space = project.space({"decode.max_words": {"grid": [2, 20, 1]}})
    job = project.job(sweep={"space": space, "objectives": ["repeated_phrases", "empty"]})
    project.compute(job)
    status, output, _ = cli(project, "run", job)
    trials = [row for row in project.results()["rows"] if row["split"] == "val"]
    by_selection = max(trials, key=lambda row: row["selection"])
    assert (status, by_selection["trial"]) == (0, 1)
    assert [row["selected"] for row in trials] == [True, False, False]
    marks = re.findall(r"^(\d\*?(?: P)?) ", output, re.MULTILINE)[:3]
    assert marks == ["0* P", "1" if by_selection["metrics"]["repeated_phrases"] else "1 P", "2 P"]
    assert "P marks the Pareto front" in output

    given = run(project, job, "select.metrics=[f1_average, cider]")
    assert [row["selected"] for row in given] == [False, True, False]


def test_asha_stops_the_same_trials_whichever_gets_there_first(project, monkeypatch):
    changes = {"train": {"epochs": 3, "patience": None}}
    space = project.space({"train.rate": {"grid": [0.02, 1e38, 1e-9]}})
    job = project.job(changes, sweep={"space": space, "asha": {"reduction": 2}})

    # The poor trial runs to its end before the good one has an epoch.
    without_ray(monkeypatch, pick=max)
    assert [row["status"] for row in run(project, job)] == ["finished", "failed", "pruned"]
    # A new study of cached trainings, and then of trainings that have yet to be done, in turn.
    assert [row["status"] for row in run(project, job, "name=cached")] == ["finished", "failed", "pruned"]
    without_ray(monkeypatch, pick=min)
    in_turn = run(project, job, "name=in-turn", "train.epochs=4")
    assert [row["status"] for row in in_turn] == ["finished", "failed", "pruned"]
    poor = project.plan(changes | {"train.rate": 1e-9, "train.epochs": 4}).captioner
    assert len(poor.history()) == 1


def test_asha_refuses_an_objective_that_epochs_do_not_have(project):
    def plan(objective):
        job = project.job(sweep={"space": "lambda.yaml", "asha": {}, "objectives": [objective]})
        return prepare(load_job(job), project.cache, project.data).sweeps[0]

    assert plan("cider").picked_by == ["cider"]
    with pytest.raises(UserError, match=r"measured only at the end. Set select.metrics=\[rouge_l\]"):
        plan("rouge_l")


def test_under_folds_no_row_is_chosen_on_other_folds_test_images(project, monkeypatch):
    plan = project.plan({"data.paired.folds": 3})
    runs = [Run(name, name, plan, status="finished") for name in ("pooled best", "first fold's best")]
    scores = {"pooled best": {None: 70, 1: 40, 2: 85, 3: 85}, "first fold's best": {None: 50, 1: 50, 2: 50, 3: 50}}
    monkeypatch.setattr("novelcap.driver.runs.validation_score", lambda seeds: scores[seeds[0].row][seeds[0].fold])
    choose(runs)
    assert [(run.in_table, run.selected, run.best) for run in runs] == [(True, False, False), (True, False, True)]
