import requests
from mlflow import MlflowClient

from helpers import TABLE_ROWS, cached_project


def test_a_store_that_refuses_uploads_costs_neither_the_report_nor_the_scores(
    table, tmp_path, cli, no_ray, monkeypatch
):
    def refuse(*_):
        raise requests.HTTPError("413 Client Error: Request Entity Too Large")

    project = cached_project(table, tmp_path)
    job = project.job(rows={"LRCN": TABLE_ROWS["LRCN"]})
    with monkeypatch.context() as patch:
        for upload in ("log_text", "log_artifact", "log_artifacts"):
            patch.setattr(MlflowClient, upload, refuse)
        status, _, errors = cli(project, "run", job)

    assert status == 1 and "MLflow did not take" in errors and "413" in errors
    (row,), (parent,) = project.mlflow_runs(kind="row"), project.mlflow_runs(kind="job")
    assert (row.info.status, parent.info.status) == ("FINISHED", "FAILED")
    assert row.data.metrics["test/cider"] == project.results()["rows"][-1]["metrics"]["cider"]

    assert cli(project, "run", job)[0] == 0
    client = project.mlflow_client()
    assert {file.path for file in client.list_artifacts(parent.info.run_id)} == {"model", "report"}
    assert {file.path for file in client.list_artifacts(row.info.run_id)} == {"model.json", "tables"}
    assert client.get_run(parent.info.run_id).info.status == "FINISHED"
