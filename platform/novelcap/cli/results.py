"""Commands that show results."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from novelcap.cli import options
from novelcap.errors import UserError
from novelcap.storage.workspace import Workspace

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
    from novelcap.commands.rebuild import rebuild_report

    print(rebuild_report(Workspace.at(workspace), [_job_name(job) for job in jobs or []]) / "index.html")


@commands.command()
def table(
    job: Annotated[str, typer.Argument(help="A job's name, or a report folder.", metavar="JOB", show_default=False)],
    column: Annotated[
        list[str] | None,
        typer.Option(help="A metric to show, and its title. May be repeated.", metavar="METRIC[=TITLE]"),
    ] = None,
    row: Annotated[
        list[str] | None, typer.Option(help="A row to show, and its new name. May be repeated.", metavar="ROW[=NAME]")
    ] = None,
    baseline: Annotated[
        str | None, typer.Option(help="Mark with * what differs significantly from this row.", metavar="ROW")
    ] = None,
    intervals: Annotated[bool, typer.Option(help="Show the 95% intervals.")] = True,
    split: Annotated[str | None, typer.Option(help="val or test.", show_default="the report's main table")] = None,
    kind: Annotated[Literal["tex", "md", "csv"], typer.Option("--format", help="LaTeX, Markdown or CSV.")] = "tex",
    workspace: options.Workspace = None,
) -> None:
    """Print a job's table for a paper, with the columns and rows of your choice."""
    from novelcap.commands.rebuild import find_report
    from novelcap.reports.exports import FORMATS
    from novelcap.reports.folder import open_results
    from novelcap.reports.paper import paper_table
    from novelcap.reports.tables import main_tables

    tables = main_tables(open_results(find_report(_job_name(job), Workspace.at(workspace))))
    chosen = next((table for table in tables if split in (None, table.split)), None)
    if chosen is None:
        others = f"It has {', '.join(table.split for table in tables)}." if tables else "None of its runs finished."
        raise UserError(f"'{job}' has no table{f' for {split}' if split else ''}. {others}")
    print(FORMATS[kind](paper_table(chosen, column or (), row or (), baseline, intervals)), end="")


@commands.command()
def ui(
    workspace: options.Workspace = None,
    port: Annotated[int, typer.Option(min=1, max=65535, help="The port on 127.0.0.1.")] = 5000,
) -> None:
    """Serve the MLflow UI on this machine only."""
    from novelcap.tracking.ui import serve, server_address

    opened = Workspace.at(workspace)
    server = server_address(opened)
    if server:
        print(f"MLFLOW_TRACKING_URI is a server, which has its own UI: {server}")
    else:
        serve(opened, port)


def _job_name(argument: str) -> str:
    """A job file stands for the job of its name."""
    return Path(argument).stem if argument.endswith((".yaml", ".yml")) else argument
