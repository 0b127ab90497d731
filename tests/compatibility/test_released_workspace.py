"""What users wrote for commit a52e8fb, and what they stored with it, on today's source."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import mlflow
import pytest

import novelcap
from compatibility.observations import interface, mlflow_runs, studies
from helpers import Project
from novelcap.config.loader import load_job
from novelcap.driver.evaluate import evaluate_model
from novelcap.driver.rebuild import rebuild_report
from novelcap.storage.workspace import Workspace

RELEASE = "a52e8fb"
HERE = Path(__file__).parent
JOBS = ("sweep", "plugin")
# The defaults that have changed since, with the values that CHANGELOG.md gives for keeping the old results.
UPGRADE_STEP = {"model.novel_words": "both"}


def git(*arguments):
    return subprocess.run(["git", *map(str, arguments)], cwd=HERE.parents[1], capture_output=True)


@pytest.fixture(scope="module")
def released(tmp_path_factory, scenes):
    """A project in which the release has run a sweep and a plug-in, and has taught a model."""
    if not shutil.which("git") or git("cat-file", "-e", f"{RELEASE}^{{commit}}").returncode:
        pytest.skip(f"no git history, so no source of commit {RELEASE}")
    project = Project(root := tmp_path_factory.mktemp("released"), scenes)
    project.add_classes(["wombat"])
    shutil.copytree(HERE / "user_files", root, dirs_exist_ok=True)
    git("archive", "--output", root / "release.zip", RELEASE).check_returncode()
    shutil.unpack_archive(root / "release.zip", root / "release")
    import_path = os.pathsep.join([str(root / "release" / "platform"), str(root)])
    subprocess.run(
        [sys.executable, HERE / "build_with_release.py", root], env=os.environ | {"PYTHONPATH": import_path}, check=True
    )
    project.expected = json.loads((root / "expected.json").read_text())
    assert Path(project.expected["source"]).is_relative_to(root)
    project.cached = project.manifests()
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(root)
        yield project
    sys.modules.pop("released_captioner", None)


@pytest.fixture(scope="module", params=["untouched", "after its jobs ran again"])
def upgraded(request, released):
    if request.param != "untouched":
        for job in JOBS:
            path = released.root / f"{job}.yaml"
            released.compute(path, UPGRADE_STEP)
            novelcap.run(path, UPGRADE_STEP, workspace=released.workspace, data=released.data)
    return released


def shared_part(today, then):
    """`today` without the keys that have been added since `then`."""
    if isinstance(today, dict) and isinstance(then, dict):
        return {key: shared_part(today[key], then[key]) for key in then if key in today}
    if isinstance(today, list) and isinstance(then, list) and len(today) == len(then):
        return list(map(shared_part, today, then))
    return today


def results_of(reference, project):
    frame = novelcap.load_results(reference, workspace=project.workspace)
    return json.loads(frame.to_json(orient="records"))


def parent_run(project, job):
    runs = project.expected["runs"].items()
    return next(run_id for run_id, run in runs if (run["tags"]["kind"], run["tags"]["job"]) == ("job", job))


def mlflow_model(project, job):
    return next(project.workspace.glob(f"artifacts/{parent_run(project, job)}/artifacts/model"))


def test_commands_functions_and_job_files_keep_their_meaning(released):
    then = released.expected["interface"]
    assert shared_part(interface(released.root / "release" / "jobs", UPGRADE_STEP), then) == then


def test_results_have_the_same_values(upgraded):
    """After another run, these are today's results. So the job files and the plug-in give what they gave."""
    for job, rows in upgraded.expected["results"].items():
        then = [{key: value for key, value in row.items() if key not in ("run_id", "captions")} for row in rows]
        assert shared_part(results_of(job, upgraded), then) == [
            {key: pytest.approx(value) if isinstance(value, float) else value for key, value in row.items()}
            for row in then
        ]


def test_each_result_names_a_file_with_the_same_captions(upgraded):
    for job, then in upgraded.expected["caption_files"].items():
        files = [upgraded.workspace / "reports" / job / row["captions"] for row in results_of(job, upgraded)]
        assert [json.loads(file.read_text()) for file in files] == then


def test_the_study_and_the_mlflow_runs_keep_their_values(upgraded):
    then = {key: upgraded.expected[key] for key in ("runs", "studies")}
    assert [len(trials) for trials in then["studies"].values()] == [2]
    today = {"runs": mlflow_runs(upgraded.workspace), "studies": studies(upgraded.workspace)}
    assert shared_part(today, then) == then


def test_models_give_the_same_captions_by_name_folder_and_run_id(upgraded):
    expected = upgraded.expected
    assert any("wombat" in caption for caption in expected["captions"][str(upgraded.root / "taught")])
    for reference, captions in expected["captions"].items():
        assert novelcap.load_model(reference, workspace=upgraded.workspace).caption(expected["photos"]) == captions


def test_no_cached_stage_is_deleted(upgraded):
    assert upgraded.cached
    assert upgraded.cached.items() <= upgraded.manifests().items()


def test_a_report_is_rebuilt_from_its_mlflow_run(released):
    folder = rebuild_report(Workspace(released.workspace), [parent_run(released, "sweep")])
    then = released.expected["results"]["sweep"]
    assert shared_part(results_of(folder, released), then) == then
    assert then[0]["name"] in (folder / "index.html").read_text(encoding="utf-8")


def test_evaluate_gives_the_same_scores_and_says_what_the_card_lacks(released, in_process):
    job, model = load_job(released.root / "plugin.yaml").job, str(mlflow_model(released, "plugin"))
    outcome, _ = evaluate_model(model, job, "test", Workspace(released.workspace), released.data, None)
    then = next(row for row in released.expected["results"]["plugin"] if row["split"] == "test")
    assert [outcome["metrics"][name] for name in ("f1_average", "cider")] == pytest.approx(
        [then["f1_average"], then["cider"]]
    )
    assert not outcome["comparable"]
    (departure,) = outcome["departures"]
    assert "does not say whether its backbone has random weights" in departure


@pytest.mark.parametrize("job", JOBS)
def test_an_mlflow_model_loads_beside_todays_novelcap(released, job, monkeypatch):
    monkeypatch.setattr("sys.path", list(sys.path))  # MLflow adds the model's code to it
    model = mlflow.pyfunc.load_model(str(mlflow_model(released, job)))
    assert model.predict(released.expected["photos"]) == released.expected["captions"][job]


def test_an_mlflow_model_loads_with_its_own_copy_of_novelcap(released):
    program = "import json, sys, mlflow; print(json.dumps(mlflow.pyfunc.load_model(sys.argv[1]).predict(sys.argv[2:])))"
    arguments = [mlflow_model(released, "sweep"), *released.expected["photos"]]
    printed = subprocess.check_output([sys.executable, "-c", program, *arguments])
    assert json.loads(printed) == released.expected["captions"]["sweep"]
