"""Commands that show results."""

from pathlib import Path
from typing import Annotated

import typer

from novelcap.cli import options
from novelcap.errors import UserError

commands = typer.Typer()


@commands.command()
def report(
    jobs: Annotated[
        list[str] | None,
        typer.Argument(help="Job names or MLflow run ids.", metavar="[JOB]...", show_default="the latest job"),
    ] = None,
    workspace: options.Workspace = None,
) -> None:
    """Rebuild a report from MLflow, or compare several jobs."""
    from novelcap.driver.rebuild import rebuild_report
    from novelcap.storage.workspace import Workspace

    names = [Path(job).stem if job.endswith((".yaml", ".yml")) else job for job in jobs or []]
    print(rebuild_report(Workspace.at(workspace), names) / "index.html")


@commands.command()
def ui(
    workspace: options.Workspace = None,
    port: Annotated[int, typer.Option(min=1, max=65535, help="The port on 127.0.0.1.")] = 5000,
) -> None:
    """Serve the MLflow UI on this machine only."""
    from novelcap.storage.workspace import Workspace
    from novelcap.tracking.client import is_server, open_store, tracking_uri, ui_address
    from novelcap.tracking.ui import is_listening, serve

    place = Workspace.at(workspace)
    if is_server(tracking_uri(place)):
        print(f"MLFLOW_TRACKING_URI is a server, which has its own UI: {ui_address(place)}")
        return
    _, experiment = open_store(place, create=False)
    if is_listening(port):
        raise UserError(f"Port {port} is in use. Choose another with --port.")
    serve(
        place,
        port,
        lambda: print(f"http://127.0.0.1:{port}/#/experiments/{experiment}/runs  (Ctrl-C stops it)", flush=True),
    )
