import json
import re
import shlex

import pytest
from mlflow.experiments import commands as experiment_commands

from novelcap.errors import UserError
from novelcap.storage.workspace import Workspace
from novelcap.tracking import views
from novelcap.tracking.client import open_store


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    return Workspace(tmp_path_factory.mktemp("it's mine"))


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
    trial, *_ = (
        client.create_run(experiment, tags={"mlflow.parentRunId": parent, "row": row, "kind": kind}).info.run_id
        for row, kind in ((name, "trial"), ("another", "trial"), (name, "row"))
    )
    rows = [{"row": name, "trial": 0, "in_table": False, "metrics": {"cider": 1.0}, "params": {"model.words": "glove"}}]
    results = {"job": "job", "run_id": parent, "rows": rows, "sweeps": [{"row": name, "parameters": ["model.words"]}]}

    (link,) = views.save_views(client, experiment, results, ["cider"]).values()

    tag = f"mlflow.sharedViewState.{link.rpartition('=')[2]}"
    view = json.loads(json.loads(client.get_experiment(experiment).tags[tag])["state"])
    assert [run.info.run_id for run in client.search_runs([experiment], view["searchFilter"])] == [trial]
    assert "params.`model.words`" in view["selectedColumns"]
    views.remove_views(client, client.get_run(parent))
    assert tag not in client.get_experiment(experiment).tags
