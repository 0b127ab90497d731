"""Nothing in a workspace is lost to a prune, a run of one row, a move or damage."""

import io
import json
import shutil
import sqlite3

import pytest

import novelcap
from helpers import Project
from novelcap.driver import job as driver
from novelcap.tracking import relocation

pytestmark = pytest.mark.usefixtures("no_ray")


@pytest.fixture
def copy(table, tmp_path):
    """The finished table's folder in another place, with its files' times."""
    shutil.copytree(table.root, tmp_path / "copy")
    return Project(tmp_path / "copy")


def saved_model(project, job="table"):
    return json.loads((project.workspace / "models" / job / "model.json").read_text())["name"]


def test_one_row_replaces_neither_the_best_model_nor_what_pruning_keeps(copy, cli):
    best, before = saved_model(copy), copy.manifests()
    other = "LRCN" if best != "LRCN" else "NOC"
    status, _, errors = cli(copy, "run", copy.root / "table.yaml", "--row", other)
    assert (status, saved_model(copy)) == (0, best)
    assert f"saved model is not {other}" in errors
    assert novelcap.load_model(copy.results("table")["run_id"], workspace=copy.workspace).name == other
    assert cli(copy, "cache", "prune")[1].startswith("Deleted 0 stages")
    assert copy.manifests() == before


def test_pruning_spares_an_interrupted_job(copy, cli, monkeypatch):
    def interrupted(session, cluster):
        copy.trained({"train.epochs": 1, "model.kind": "lrcn"})
        raise KeyboardInterrupt

    monkeypatch.setattr(driver, "_validate", interrupted)
    with pytest.raises(KeyboardInterrupt):
        novelcap.run(copy.job({"train.epochs": 1, "model.kind": "lrcn"}), workspace=copy.workspace, data=copy.data)
    before = copy.manifests()
    assert cli(copy, "cache", "prune")[1].startswith("Deleted 0 stages")
    assert copy.manifests() == before
    assert [line.split()[:2] for line in cli(copy, "jobs", "list")[1].splitlines()[1:]] == [
        ["table", "finished"],
        ["tiny", "stopped"],
    ]


def test_a_copied_workspace_keeps_its_artifacts_to_itself(table, copy, cli):
    def files(project):
        return {path: path.stat().st_mtime_ns for path in (project.workspace / "artifacts").rglob("*")}

    original = files(table)
    assert cli(copy, "run", copy.job({"model.kind": "noc"}, name="new"))[0] == 0
    assert files(table) == original
    for run in [*copy.mlflow_runs("table"), *copy.mlflow_runs("new")]:
        assert run.info.artifact_uri.startswith((copy.workspace / "artifacts").as_uri())
        assert copy.mlflow_client().list_artifacts(run.info.run_id)


def test_a_moved_workspace_opens_whole(copy, cli):
    copy.mlflow_client()
    moved = Project(copy.root.rename(copy.root.with_name("moved 100%")))
    shutil.rmtree(moved.workspace / "reports")
    assert cli(moved, "report", "table")[0] == 0
    assert novelcap.load_model(moved.results("table")["run_id"], workspace=moved.workspace).name == saved_model(moved)


def test_a_cut_file_in_the_report_is_written_again(copy, cli):
    whole = (details := copy.report("table") / "details.json").read_text()
    details.write_text(whole[:100])
    assert cli(copy, "jobs", "show", "table")[0] == cli(copy, "run", copy.root / "table.yaml")[0] == 0
    assert details.read_text() == whole


def test_a_damaged_entry_blocks_no_command(copy, cli):
    next(copy.workspace.glob("cache/captioner/*/manifest.json")).write_text('{"form')
    assert "captioner (damaged)" in cli(copy, "cache", "list")[1]
    assert "to compute" in cli(copy, "check", copy.root / "table.yaml")[1]


def test_a_corrupt_or_locked_database_is_named(copy, cli, monkeypatch):
    database = copy.workspace / "mlflow.db"
    monkeypatch.setattr(relocation, "WAIT_SECONDS", 0.1)
    holder = sqlite3.connect(database)
    holder.execute("BEGIN EXCLUSIVE")
    status, _, errors = cli(copy, "report")
    holder.close()
    assert (status, "mlflow.db: database is locked. End the program" in errors) == (2, True)
    database.write_bytes(b"not a database" * 1000)
    assert "mlflow.db: file is not a database. Restore" in cli(copy, "report")[2]
    database.unlink()
    (copy.workspace / "optuna.db").write_bytes(b"not a database" * 1000)
    job = copy.job(sweep={"space": copy.space({"model.lambda": {"grid": [0.2]}})})
    assert "optuna.db: file is not a database" in cli(copy, "run", job)[2]


def test_removing_a_job_asks_and_frees_only_its_own_cache(copy, cli, monkeypatch):
    assert cli(copy, "run", copy.job({"model.kind": "noc"}, name="noc"))[0] == 0
    assert "noc: 100 training images" in cli(copy, "logs", "noc")[1]
    assert "NOC" in cli(copy, "jobs", "show", "noc")[1]
    monkeypatch.setattr("sys.stdin", io.StringIO("n\n"))
    assert cli(copy, "jobs", "remove", "table")[0] == 1
    assert copy.report("table").exists()

    assert cli(copy, "jobs", "remove", "table", "--yes")[0] == 0

    assert [path.name for folder in ("reports", "models") for path in (copy.workspace / folder).iterdir()] == [
        "noc"
    ] * 2
    assert (copy.mlflow_runs("table"), len(copy.mlflow_runs("noc"))) == ([], 2)
    assert [path.parts[-3] for path in copy.manifests()].count("captioner") == 1
    assert cli(copy, "run", copy.root / "noc.yaml")[0] == 0
    assert "no job 'table'" in cli(copy, "jobs", "show", "table")[2]
