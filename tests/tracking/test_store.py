import json
import re
import shlex
from dataclasses import replace

import pytest
from mlflow.experiments import commands as experiment_commands

from novelcap.errors import UserError
from novelcap.evaluation.job_results import JobResults, SweepResult
from novelcap.evaluation.run_result import RunResult, Scores
from novelcap.storage.workspace import Workspace
from novelcap.tracking import names, records, views
from novelcap.tracking.client import open_store


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    return Workspace(tmp_path_factory.mktemp("it's mine"))


def trial_of(row, number, settings, **fields):
    splits = {"val": Scores({"cider": 1.0})}
    return RunResult(row, row, "lstm_c", "paper", settings, trial=number, swept=settings, splits=splits, **fields)


def sweep_of(row, setting, picked_by):
    return SweepResult(row, "study", "grid", {}, [setting], [picked_by], [picked_by], [], {}, {})


def saved_view(client, experiment, link):
    tag = client.get_experiment(experiment).tags[f"mlflow.sharedViewState.{link.rpartition('=')[2]}"]
    return json.loads(json.loads(tag)["state"])


def test_a_deleted_experiments_message_holds_the_command_that_restores_it(workspace, monkeypatch):
    client, experiment = open_store(workspace)
    client.delete_experiment(experiment)
    with pytest.raises(UserError, match="is deleted") as raised:
        open_store(workspace)
    setting, program, group, *arguments = shlex.split(re.search("`(.*)`", str(raised.value))[1])
    monkeypatch.setenv(*setting.split("=", 1))
    assert (program, group) == ("mlflow", "experiments")
    experiment_commands.main(arguments, standalone_mode=False)
    assert open_store(workspace)[1] == experiment


@pytest.mark.parametrize("name", ["Ann's", 'a" or tags.row != "', "50% `b` \\", "a and b"])
def test_a_sweeps_view_finds_its_trials_whatever_the_rows_name(workspace, name):
    client, experiment = open_store(workspace)
    parent = client.create_run(experiment).info.run_id
    tags = {"mlflow.parentRunId": parent, "row": name, "kind": "trial", "in_report": "true"}
    trial, *_ = (
        client.create_run(experiment, tags=tags | changes).info.run_id
        for changes in ({}, {"row": "another"}, {"kind": "row"}, {"in_report": "false"})
    )
    runs, sweep = [trial_of(name, 0, {"model.words": "glove"})], sweep_of(name, "model.words", "empty")

    link, _ = views.save_views(client, experiment, JobResults("job", "", runs, sweeps=[sweep], run_id=parent)).values()

    view = saved_view(client, experiment, link)
    assert [run.info.run_id for run in client.search_runs([experiment], view["searchFilter"])] == [trial]
    assert "params.`model.words`" in view["selectedColumns"]
    assert (view["orderByKey"], view["orderByAsc"]) == ("metrics.`val/empty`", True)
    views.remove_views(client, client.get_run(parent))
    assert not any(parent[:12] in tag for tag in client.get_experiment(experiment).tags)


def test_the_views_of_a_job_of_any_size_are_stored_whole(workspace):
    client, experiment = open_store(workspace)
    parent = client.create_run(experiment).info.run_id
    runs = [
        trial_of(f"row {max(0, number - 2000)}", number, {"train.rate": 1 / (number + 3)}, in_table=number > 2000)
        for number in range(4000)
    ]
    sweeps = [sweep_of(f"row {number}", "train.rate", "cider") for number in range(70)]

    links = views.save_views(client, experiment, JobResults("job", "", runs, sweeps=sweeps, run_id=parent))

    tags = client.get_experiment(experiment).tags
    keys = [link.rpartition("=")[2] for title, link in links.items() if title != "Report"]
    saved = [json.loads(tags[f"mlflow.sharedViewState.{key}"]) for key in keys]
    assert len(saved) == 71 and all(parent in json.loads(view["state"])["searchFilter"] for view in saved)
    assert list(views.saved_links(client.get_run(parent)).items())[:20] == list(links.items())[:20]


@pytest.mark.parametrize(
    ("settings", "changes", "name"),
    [
        ({"decode.lambda": 0.1 + 0.2}, {}, "λ=0.3 in Ours"),
        ({"train.rate": 0.00123456}, {"title": "Ours seed=1"}, "rate=0.00123456 in Ours seed=1"),
        ({"model.words": "glove"}, {"fold": 2}, "words=glove in Ours, fold 2"),
        ({"model.lambda": 0.5, "train.rate": 0.1}, {}, "trial 7 in Ours"),
    ],
)
def test_a_trials_name_starts_with_what_sets_it_apart(settings, changes, name):
    assert names.run_name(trial_of("Ours", 7, settings, **changes)) == name


@pytest.mark.parametrize(
    ("run_names", "values", "groups"),
    [
        (["λ=0.2 in Ours", "λ=0.4 in Ours"], [0.2, 0.4], []),
        (["λ=0.2 in Ours seed=0", "λ=0.2 in Ours seed=1"], [0.2, 0.2], ["λ=0.2"]),
        (["LSTM-C one-hot λ=0.2", "LSTM-C one-hot λ=0.4"], [0.2, 0.4], ["λ=0.2", "λ=0.4"]),
    ],
    ids=["one seed", "two seeds", "names of an earlier release"],
)
def test_trials_are_grouped_only_where_their_names_would_not_do(workspace, run_names, values, groups):
    client, experiment = open_store(workspace)
    parent = client.create_run(experiment).info.run_id
    runs = []
    for name, value in zip(run_names, values, strict=True):
        run_id = client.create_run(experiment, tags={"mlflow.parentRunId": parent}, run_name=name).info.run_id
        runs.append(trial_of("Ours", 0, {"model.lambda": value}, run_id=run_id))
    results = JobResults("job", "", runs, sweeps=[sweep_of("Ours", "model.lambda", "cider")], run_id=parent)

    view = saved_view(client, experiment, views.save_views(client, experiment, results)["Trials of Ours"])

    assert list(view.get("groupsExpanded", {})) == [f"tag.label.trial.{group}" for group in groups]


@pytest.mark.parametrize(("seeds", "groups"), [([0], []), ([0, 1], ["NOC (paper)", "Ours (closed)"])])
def test_rows_of_two_tracks_show_their_tracks_and_the_human_row_is_not_ranked(workspace, seeds, groups):
    client, experiment = open_store(workspace)
    parent = client.create_run(experiment).info.run_id
    runs = []
    for row, model, track in [("NOC", "noc", "paper"), ("Ours", "lstm_c", "closed"), ("People", "human", "human")]:
        for seed in seeds:
            run = RunResult(row, row, model, track, {}, seed, in_table=True, splits={"val": Scores({"cider": 1.0})})
            run_id = client.create_run(experiment, tags={"mlflow.parentRunId": parent}, run_name=row).info.run_id
            records.write(client, run_id, tags=records.first_tags(run) | records.final_tags(run))
            runs.append(replace(run, run_id=run_id))

    links = views.save_views(client, experiment, JobResults("job", "", runs, run_id=parent))

    view = saved_view(client, experiment, links["Rows, best first across tracks"])
    shown = client.search_runs([experiment], view["searchFilter"])
    assert {run.data.tags["label.row"] for run in shown} == {"NOC (paper)", "Ours (closed)"}
    assert list(view.get("groupsExpanded", {})) == [f"tag.label.row.{group}" for group in groups]
    assert ("tags.`track`" in view["selectedColumns"]) == (not groups)
