"""Finds and opens the MLflow store."""

import os
import shlex
from contextlib import nullcontext
from typing import Any
from urllib.parse import unquote, urlsplit

from novelcap.errors import UserError, cause_of, database_mend, redact
from novelcap.storage.workspace import Workspace
from novelcap.tracking.relocation import relocate_artifacts

EXPERIMENT = "novelcap"
FORMAT = "2"
_TRAINING_VIEW = {"mlflow.experimentKind": "custom_model_development"}  # the UI would open on its GenAI view


def tracking_uri(workspace: Workspace) -> str:
    uri = os.environ.get("MLFLOW_TRACKING_URI", "")
    if workspace.remote and not is_server(uri):
        raise UserError(f"A workspace in a bucket ({workspace.root}) needs an MLflow server. Set MLFLOW_TRACKING_URI.")
    return _without_login(uri) or workspace.database("mlflow")


def _without_login(uri: str) -> str:
    """MLflow prints a server's URI in its messages, so the name and password move to its own variables."""
    parts = urlsplit(uri)
    if not is_server(uri) or parts.password is None:
        return uri
    os.environ["MLFLOW_TRACKING_USERNAME"] = unquote(parts.username or "")
    os.environ["MLFLOW_TRACKING_PASSWORD"] = unquote(parts.password)
    return parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()


def is_server(uri: str) -> bool:
    return uri.startswith(("http://", "https://"))


def open_store(workspace: Workspace, create: bool = True) -> tuple[Any, str]:
    """An MLflow client and the id of novelcap's experiment."""
    os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
    os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
    os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
    # MLflow's own retries take minutes and can create a run twice. The outbox does the waiting.
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    from mlflow import MlflowClient

    uri, name = tracking_uri(workspace), os.environ.get("MLFLOW_EXPERIMENT_NAME") or EXPERIMENT
    own = uri == workspace.database("mlflow")
    if not create and own and not (workspace.root / "mlflow.db").exists():
        raise UserError(f"No job has run in the workspace {workspace.root}. Check --workspace and MLFLOW_TRACKING_URI.")
    try:
        # Several processes creating one SQLite store crash in its migration.
        with nullcontext() if is_server(uri) and not create else workspace.create().lock("mlflow"):
            if own and (workspace.root / "mlflow.db").exists():
                relocate_artifacts(workspace.root / "mlflow.db", workspace.root / "artifacts")
            client = MlflowClient(uri, uri)
            experiment = client.get_experiment_by_name(name)
            if experiment is None:
                # A server decides where artifacts go. Without one they would land in ./mlruns.
                location = None if is_server(uri) else (workspace.root / "artifacts").as_uri()
                experiment = client.get_experiment(client.create_experiment(name, location, _TRAINING_VIEW))
    except Exception as error:
        raise UserError(
            f"Cannot use the MLflow store {redact(uri)}: {cause_of(error)}.{database_mend(error)}"
        ) from None
    if experiment.lifecycle_stage != "active":
        raise UserError(
            f"The MLflow experiment '{name}' is deleted. Restore it with "
            f"`MLFLOW_TRACKING_URI={shlex.quote(redact(uri))} "
            f"mlflow experiments restore -x {experiment.experiment_id}`, or set MLFLOW_EXPERIMENT_NAME."
        )
    return client, str(experiment.experiment_id)


def search(client: Any, experiment: str, tags: dict[str, str]) -> list[Any]:
    """Every run with these tags, newest first. Values are ids and job names, which hold no quotation marks."""
    assert not any("'" in value for value in tags.values())
    query = " and ".join(f"tags.`{name}` = '{value}'" for name, value in tags.items())
    page = client.search_runs([experiment], query)
    runs = list(page)
    while page.token:
        page = client.search_runs([experiment], query, page_token=page.token)
        runs += page
    return runs
