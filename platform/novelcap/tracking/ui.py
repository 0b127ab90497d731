"""MLflow's own UI over the workspace's store, on loopback."""

import os
import socket
from collections.abc import Callable
from contextlib import redirect_stderr, suppress
from pathlib import Path

from novelcap.errors import UserError
from novelcap.storage.files import read_versioned, write_json
from novelcap.storage.workspace import Workspace
from novelcap.tracking.client import is_server, open_store, tracking_uri
from novelcap.tracking.views import runs_page

DEFAULT_PORT = 5000
_FORMAT = 1


def serve(workspace: Workspace, port: int, on_ready: Callable[[str], None]) -> None:
    """Calls `on_ready` with the UI's address, and serves in this process until Ctrl-C or the end of the terminal."""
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

        _, experiment = open_store(workspace, create=False)
        app = create_app(front_page=runs_page(experiment))
        write_json(_port_file(workspace), {"format": _FORMAT, "port": port})
        on_ready(f"http://127.0.0.1:{port}")
        uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])


def ui_address(workspace: Workspace) -> str:
    """The tracking server's, or that of `novelcap ui` for this workspace."""
    uri = tracking_uri(workspace)
    if not is_server(uri):
        return f"http://127.0.0.1:{running_port(workspace) or DEFAULT_PORT}"
    scheme, _, rest = uri.partition("://")
    return f"{scheme}://{rest.rpartition('@')[2].partition('?')[0].rstrip('/')}"


def running_port(workspace: Workspace) -> int | None:
    """The port on which `novelcap ui` last served this workspace, if something still answers there."""
    with suppress(OSError, UserError):
        port = int(read_versioned(_port_file(workspace), _FORMAT)["port"])
        socket.create_connection(("127.0.0.1", port)).close()
        return port
    return None


def _port_file(workspace: Workspace) -> Path:
    return workspace.local / "ui.json"
