"""MLflow's own UI over the workspace's store, on loopback."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from novelcap.errors import UserError
from novelcap.storage.files import read_versioned, write_json
from novelcap.storage.workspace import Workspace
from novelcap.tracking.client import is_server, tracking_uri

DEFAULT_PORT = 5000
_FORMAT = 1
# Runs the server beside a watcher that ends their process group when its input closes. That happens however novelcap
# ends, even by SIGKILL, and MLflow's workers would outlive a signal to the server alone.
_WATCHED = 'exec 3<&0; (read _ <&3; kill 0) & exec "$@" </dev/null'


def serve(workspace: Workspace, port: int, on_ready: Callable[[str], None]) -> None:
    """Calls `on_ready` with the UI's address, and blocks until Ctrl-C or the end of the terminal."""
    if _is_listening(port):
        raise UserError(f"Port {port} is in use. Choose another with --port.")
    log = workspace.log("ui")
    log.parent.mkdir(exist_ok=True)
    command = [sys.executable, "-m", "mlflow", "server", "--host", "127.0.0.1", "--port", str(port), "--workers", "1"]
    # In the environment, a password in the URI stays out of the process list.
    settings = {
        "MLFLOW_BACKEND_STORE_URI": tracking_uri(workspace),
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    }
    with log.open("a") as file:
        server = subprocess.Popen(
            ["sh", "-c", _WATCHED, "sh", *command],
            env=os.environ | settings,
            cwd=workspace.root,
            stdin=subprocess.PIPE,
            stdout=file,
            stderr=file,
            start_new_session=True,
        )
    with server, suppress(KeyboardInterrupt):
        while server.poll() is None and not _is_listening(port):
            time.sleep(0.3)
        if server.poll() is None:
            write_json(_port_file(workspace), {"format": _FORMAT, "port": port})
            on_ready(f"http://127.0.0.1:{port}")
        server.wait()
        raise UserError(f"The MLflow UI stopped. Its log is {log}.")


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
        if _is_listening(port):
            return port
    return None


def _port_file(workspace: Workspace) -> Path:
    return workspace.local / "ui.json"


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
