"""What users wrote for each release, and what they stored with it, on today's source."""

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
from novelcap.commands.evaluate import evaluate_model
from novelcap.commands.housekeeping import stored_jobs
from novelcap.commands.rebuild import rebuild_report
from novelcap.config.loader import load_job
from novelcap.storage.workspace import Workspace

RELEASES = ("a52e8fb", "af1d8d2")
HERE = Path(__file__).parent
JOBS = ("sweep", "plugin")  # those that are run again and served
PLUG_INS = ("released_captioner", "unpacking_captioner", "later_captioners")
# The defaults that have changed since, with the values that CHANGELOG.md gives for keeping the old results.
UPGRADE_STEP = {"model.novel_words": "both", "model.copy_rate": 1.0}


def git(*arguments):
    return subprocess.run(["git", *map(str, arguments)], cwd=HERE.parents[1], capture_output=True)


@pytest.fixture(scope="module", params=RELEASES)
def released(request, tmp_path_factory, scenes):
    """A project in which the release has run a sweep, each kind of captioner and plug-ins, and has taught a model."""
    release = request.param
    if not shutil.which("git") or git("cat-file", "-e", f"{release}^{{commit}}").returncode:
        pytest.skip(f"no git history, so no source of commit {release}")
    project = Project(root := tmp_path_factory.mktemp("released"), scenes)
    project.add_classes(["wombat"])
    shutil.copytree(HERE / "user_files", root, dirs_exist_ok=True)
    git("archive", "--output", root / "release.zip", release).check_returncode()
    shutil.unpack_archive(root / "release.zip", root / "release")
    import_path = os.pathsep.join([str(root / "release" / "platform"), str(root)])
    subprocess.run(
        [sys.executable, HERE / "build_with_release.py", root, release],
        env=os.environ | {"PYTHONPATH": import_path},
        check=True,
    )
    project.expected = json.loads((root / "expected.json").read_text())
    assert Path(project.expected["source"]).is_relative_to(root)
    project.release = release
    project.cached = project.manifests()
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(root)
        yield project
    for module in PLUG_INS:
        sys.modules.pop(module, None)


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
    for job in then["jobs"].values():
        for path in UPGRADE_STEP:
            job["model"].pop(path.removeprefix("model."), None)
    # A plug-in may still set these two, as those in user_files do, but their defaults have gone or changed.
    for member in ("uses", "settings_class"):
        then["captioner"].pop(member, None)
    del then["functions"]["score"]["subset"]  # it is one of the `options`, as the next test shows
    assert shared_part(interface(released.root / "release" / "jobs"), then) == then


def test_score_still_takes_subset(tmp_path):
    (tmp_path / "references.json").write_text(json.dumps({"1": "a dog runs fast", "2": "a cat sits down"}))
    (tmp_path / "results.json").write_text(json.dumps({"1": "a dog runs fast"}))
    scores = novelcap.score(tmp_path / "references.json", tmp_path / "results.json", subset=True)
    assert scores["bleu4"] == pytest.approx(100)


def assert_same_results(project, changed=()):
    for job, rows in project.expected["results"].items():
        then = [{key: value for key, value in row.items() if key not in changed} for row in rows]
        assert shared_part(results_of(job, project), then) == [
            {key: pytest.approx(value) if isinstance(value, float) else value for key, value in row.items()}
            for row in then
        ]
    for job, then in project.expected["caption_files"].items():
        files = [project.workspace / "reports" / job / row["captions"] for row in results_of(job, project)]
        assert [json.loads(file.read_text()) for file in files] == then


def assert_same_records(project):
    then = {key: project.expected[key] for key in ("runs", "studies")}
    assert [len(trials) for trials in then["studies"].values()] == [2]
    today = {"runs": mlflow_runs(project.workspace), "studies": studies(project.workspace)}
    assert shared_part(today, then) == then


def assert_same_models(project):
    """By name, by folder and by run id."""
    expected = project.expected
    assert any("wombat" in caption for caption in expected["captions"][str(project.root / "taught")])
    for reference, captions in expected["captions"].items():
        assert novelcap.load_model(reference, workspace=project.workspace).caption(expected["photos"]) == captions


def test_results_records_and_models_open_as_they_were(released):
    assert_same_results(released)
    assert_same_records(released)
    assert_same_models(released)


def test_plug_ins_run_from_the_source_that_they_carry(released, monkeypatch):
    if released.release == "a52e8fb":
        pytest.skip("its models carry no source")
    monkeypatch.setattr("sys.path", [folder for folder in sys.path if folder != str(released.root)])
    for module in PLUG_INS:
        monkeypatch.delitem(sys.modules, module, raising=False)
    expected = released.expected
    plug_ins = [run_id for run_id, run in expected["runs"].items() if ":" in run["params"].get("model.kind", "")]
    assert len({expected["runs"][run_id]["params"]["model.kind"] for run_id in plug_ins}) == 4
    for reference in ["plugin", *plug_ins]:
        with pytest.raises(novelcap.UserError, match="--trust-code"):
            novelcap.load_model(reference, workspace=released.workspace)
        model = novelcap.load_model(reference, workspace=released.workspace, trust_code=True)
        assert model.caption(expected["photos"]) == expected["captions"][reference]


def test_the_workspace_lists_its_jobs_and_pruning_would_spare_their_models(released):
    workspace = Workspace(released.workspace)
    jobs = stored_jobs(workspace)
    assert {job.name: job.status for job in jobs} == dict.fromkeys(released.expected["results"], "finished")
    entries = list(released.cache.entries())
    assert all(entry.complete and entry.start() for entry in entries)
    captioners = {entry.key for entry in entries if entry.stage == "captioner"}
    assert captioners
    assert captioners <= set().union(*(job.keys for job in jobs))


def test_a_reports_job_file_still_loads_with_its_rows(released):
    for job, rows in released.expected["results"].items():
        if (released.release, job) == ("a52e8fb", "sweep"):
            continue  # that release did not store the search space
        names = [row.name for row in load_job(released.report(job) / "job.yaml").rows]
        assert len(names) == len({row["row"] for row in rows})


def test_jobs_that_run_again_give_what_they_gave_and_lose_nothing(released):
    for job in JOBS:
        path = released.root / f"{job}.yaml"
        released.compute(path, UPGRADE_STEP)
        novelcap.run(path, UPGRADE_STEP, workspace=released.workspace, data=released.data)

    # CHANGELOG.md says why the tracks of these two models are wider now.
    assert_same_results(released, changed=("run_id", "captions", "track"))
    assert_same_records(released)
    assert_same_models(released)
    assert released.cached
    assert released.cached.items() <= released.manifests().items()


def test_a_report_is_rebuilt_from_its_mlflow_run(released):
    folder = rebuild_report(Workspace(released.workspace), [parent_run(released, "sweep")])
    then = released.expected["results"]["sweep"]
    assert shared_part(results_of(folder, released), then) == then
    assert then[0]["name"] in (folder / "index.html").read_text(encoding="utf-8")


def test_reports_are_merged_from_their_mlflow_runs(released):
    jobs = ("sweep", "table")
    folder = rebuild_report(Workspace(released.workspace), [parent_run(released, job) for job in jobs])
    then = [row["cider"] for job in jobs for row in released.expected["results"][job] if row["split"] == "test"]
    assert [row["cider"] for row in results_of(folder, released) if row["split"] == "test"] == pytest.approx(then)


def test_evaluate_gives_the_same_scores_and_says_what_the_card_lacks(released, in_process):
    job, model = load_job(released.root / "plugin.yaml").job, str(mlflow_model(released, "plugin"))
    outcome, _ = evaluate_model(model, job, "test", Workspace(released.workspace), released.data, None)
    then = next(row for row in released.expected["results"]["plugin"] if row["split"] == "test")
    assert [outcome["metrics"][name] for name in ("f1_average", "cider")] == pytest.approx(
        [then["f1_average"], then["cider"]]
    )
    assert not outcome["comparable"]
    (departure,) = outcome["departures"]
    assert "random weights" in departure
    assert ("does not say whether" in departure) == (released.release == "a52e8fb")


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
