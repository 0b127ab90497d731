import json
import re
import shlex

import pytest
from mlflow.experiments import commands as experiment_commands

from novelcap.errors import UserError
from novelcap.evaluation.job_results import JobResults, SweepResult
from novelcap.evaluation.run_result import RunResult, Scores
from novelcap.storage.workspace import Workspace
from novelcap.tracking import views
from novelcap.tracking.client import open_store


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    return Workspace(tmp_path_factory.mktemp("it's mine"))


def trial_of(row, number, settings, **fields):
    splits = {"val": Scores({"cider": 1.0})}
    return RunResult(row, row, "lstm_c", "paper", settings, trial=number, swept=settings, splits=splits, **fields)


def sweep_of(row, setting, picked_by):
    return SweepResult(row, "study", "grid", {}, [setting], [picked_by], [picked_by], [], {}, {})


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

    (link,) = views.save_views(client, experiment, JobResults("job", "", runs, sweeps=[sweep], run_id=parent)).values()

    tag = f"mlflow.sharedViewState.{link.rpartition('=')[2]}"
    view = json.loads(json.loads(client.get_experiment(experiment).tags[tag])["state"])
    assert [run.info.run_id for run in client.search_runs([experiment], view["searchFilter"])] == [trial]
    assert "params.`model.words`" in view["selectedColumns"]
    assert (view["orderByKey"], view["orderByAsc"]) == ("metrics.`val/empty`", True)
    views.remove_views(client, client.get_run(parent))
    assert tag not in client.get_experiment(experiment).tags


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
    saved = [json.loads(tags[f"mlflow.sharedViewState.{link.rpartition('=')[2]}"]) for link in links.values()]
    assert len(saved) == 71 and all(parent in json.loads(view["state"])["searchFilter"] for view in saved)
    assert list(views.saved_links(client.get_run(parent)).items())[:20] == list(links.items())[:20]
