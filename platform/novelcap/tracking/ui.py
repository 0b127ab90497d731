"""MLflow's own UI over the workspace's store, on loopback."""

import os
import socket
from contextlib import redirect_stderr, suppress
from pathlib import Path
from urllib.parse import urlsplit

from novelcap.errors import UserError
from novelcap.storage.files import read_versioned, write_json
from novelcap.storage.workspace import Workspace
from novelcap.tracking.client import is_server, open_store, tracking_uri
from novelcap.tracking.finished import finished_jobs
from novelcap.tracking.views import runs_page, saved_links

DEFAULT_PORT = 5000
_FORMAT = 1


def serve(workspace: Workspace, port: int) -> None:
    """Prints the latest job's links, and serves in this process until Ctrl-C or the end of the terminal."""
    client, experiment = open_store(workspace, create=False)
    address = f"http://127.0.0.1:{port}"
    lines = [f"{address}{runs_page(experiment)}  (Ctrl-C stops it)"]
    for parent in finished_jobs(client, experiment)[:1]:
        for title, path in saved_links(parent).items():
            lines.append(f"{parent.data.tags['job']}: {title}: {address}{path}")
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise UserError(f"Port {port} is in use or reserved ({error.strerror}). Choose another with --port.") from None
    log = workspace.log("ui")
    log.parent.mkdir(exist_ok=True)
    with listener, log.open("a", buffering=1) as file, redirect_stderr(file), suppress(KeyboardInterrupt):
        import uvicorn  # first, since that is how MLflow knows that it is a server and must guard its pages
        from mlflow.server import constants

        # As `mlflow server` tells its workers.
        os.environ[constants.BACKEND_STORE_URI_ENV_VAR] = tracking_uri(workspace)
        os.environ[constants.SERVE_ARTIFACTS_ENV_VAR] = "true"
        os.environ[constants.ARTIFACT_ROOT_ENV_VAR] = "mlflow-artifacts:/"
        os.environ[constants.ARTIFACTS_DESTINATION_ENV_VAR] = str(workspace.root / "mlartifacts")
        os.environ["MLFLOW_SERVER_ENABLE_JOB_EXECUTION"] = "false"
        from novelcap.tracking.ui_page import create_app

        app = create_app(front_page=runs_page(experiment))
        write_json(_port_file(workspace), {"format": _FORMAT, "port": port})
        print("\n".join(lines), flush=True)
        uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])


def server_address(workspace: Workspace) -> str | None:
    """The tracking server's, without a login, or None if the store is no server."""
    uri = tracking_uri(workspace)
    parts = urlsplit(uri)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path.rstrip('/')}" if is_server(uri) else None


def ui_address(workspace: Workspace) -> str:
    """The tracking server's, or that of `novelcap ui` for this workspace."""
    return server_address(workspace) or f"http://127.0.0.1:{running_port(workspace) or DEFAULT_PORT}"


def running_port(workspace: Workspace) -> int | None:
    """The port on which `novelcap ui` last served this workspace, if something still answers there."""
    with suppress(OSError, UserError):
        port = int(read_versioned(_port_file(workspace), _FORMAT)["port"])
        socket.create_connection(("127.0.0.1", port)).close()
        return port
    return None


def _port_file(workspace: Workspace) -> Path:
    return workspace.local / "ui.json"
