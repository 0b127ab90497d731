"""Commands that show results."""

from pathlib import Path
from typing import Annotated

import typer

from novelcap.cli import options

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
    from novelcap.tracking.client import is_server, open_store, tracking_uri
    from novelcap.tracking.finished import finished_jobs
    from novelcap.tracking.ui import serve, ui_address
    from novelcap.tracking.views import runs_page, saved_links

    opened = Workspace.at(workspace)
    if is_server(tracking_uri(opened)):
        print(f"MLFLOW_TRACKING_URI is a server, which has its own UI: {ui_address(opened)}")
        return
    client, experiment = open_store(opened, create=False)
    latest = finished_jobs(client, experiment)[:1]

    def print_links(address: str) -> None:
        lines = [f"{address}{runs_page(experiment)}  (Ctrl-C stops it)"]
        for parent in latest:
            lines += [
                f"{parent.data.tags['job']}: {title}: {address}{path}" for title, path in saved_links(parent).items()
            ]
        print("\n".join(lines), flush=True)

    serve(opened, port, print_links)
