"""MLflow's own UI over the workspace's store, on loopback."""

import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress

from novelcap.errors import UserError
from novelcap.storage.workspace import Workspace
from novelcap.tracking.client import tracking_uri


def serve(workspace: Workspace, port: int, on_ready: Callable[[], None]) -> None:
    """Blocks until Ctrl-C."""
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
            command, env=os.environ | settings, cwd=workspace.root, stdout=file, stderr=file, start_new_session=True
        )
    try:
        while server.poll() is None and not is_listening(port):
            time.sleep(0.3)
        if server.poll() is None:
            on_ready()
        server.wait()
        raise UserError(f"The MLflow UI stopped. Its log is {log}.")
    except KeyboardInterrupt:
        pass
    finally:
        with suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGTERM)
        server.wait()


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
