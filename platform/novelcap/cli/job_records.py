"""Commands for the jobs that a workspace holds."""

import sys
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from novelcap.cli import options
from novelcap.cli.cache import size_text
from novelcap.errors import UserError
from novelcap.storage.workspace import Workspace

if TYPE_CHECKING:
    from novelcap.commands.housekeeping import StoredJob

jobs = typer.Typer(help="List, show or remove the workspace's jobs.", no_args_is_help=True, rich_markup_mode=None)
Name = Annotated[str, typer.Argument(help="A job's name.", metavar="NAME", show_default=False)]


@jobs.command("list")
def list_jobs(workspace: options.Workspace = None) -> None:
    """List the jobs, oldest first."""
    local_status(None, workspace)


@jobs.command()
def show(name: Name, workspace: options.Workspace = None) -> None:
    """Show how a job stands, its latest results, and where its files are."""
    from novelcap.commands.housekeeping import find_job, own_entries
    from novelcap.reports.folder import PAGE, RESULTS, open_results
    from novelcap.reports.terminal import results_text

    opened = Workspace.at(workspace)
    job = find_job(opened, name)
    _print_jobs([job])
    report = opened.stored(opened.report(name))
    if job.results:
        print(f"\n{results_text(open_results(report / RESULTS))}")
    print()
    paths = {
        "Report": report / PAGE,
        "Model": opened.stored(opened.model(name)),
        "Log": opened.stored(opened.log(name)),
    }
    for title, path in paths.items():
        if path.exists():
            print(f"{title}: {path}")
    print(f"Cache that only this job uses: {size_text(sum(own_entries(opened, job, dry_run=True)))}")


@jobs.command()
def remove(
    name: Name,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask first.")] = False,
    workspace: options.Workspace = None,
) -> None:
    """Delete a job's reports, model, studies and logs, and the cache that only it uses."""
    from novelcap.commands.housekeeping import find_job, own_entries, remove_job

    opened = Workspace.at(workspace)
    job = find_job(opened, name)
    if not yes:
        size = size_text(sum(own_entries(opened, job, dry_run=True)))
        typer.confirm(
            f"Delete the reports, model, studies and logs of {name} and {size} of cache, "
            "and mark its MLflow runs as deleted?",
            abort=True,
        )
    sizes = remove_job(opened, job)
    print(f"Removed {name}, with {len(sizes)} cached stages, {size_text(sum(sizes))}.")


def local_status(name: str | None, workspace: str | None) -> None:
    from novelcap.commands.housekeeping import find_job, stored_jobs

    opened = Workspace.at(workspace)
    job = find_job(opened, name)
    _print_jobs([job] if name else stored_jobs(opened))


def local_logs(name: str | None, workspace: str | None, follow: bool) -> None:
    """Prints what the job's latest run has shown. With `follow`, it goes on until the job ends."""
    from novelcap.commands.housekeeping import find_job, is_running
    from novelcap.storage.places import place

    opened = Workspace.at(workspace)
    job = find_job(opened, name)
    log, transcript = opened.stored(opened.log(job.name)), opened.stored(opened.transcript(job.name))
    if not transcript.exists():
        raise UserError(f"No output of {job.name} is stored. The libraries' own is in {log}.")
    shown, running = 0, True
    while running:
        running = follow and is_running(opened, job.name)
        content = place(transcript).read()
        print(content[shown:].decode(), end="", flush=True)
        shown = len(content)
        if running:
            time.sleep(1)
    print(f"The libraries' output and any traceback are in {log}", file=sys.stderr)
    if follow:
        raise typer.Exit({"finished": 0, "stopped": 130}.get(find_job(opened, job.name).status, 1))


def _print_jobs(stored: Sequence["StoredJob"]) -> None:
    from novelcap.reports.columns import columns

    lines = [["job", "status", "started", "best on validation"]]
    for job in stored:
        best = job.results.best.name if job.results and job.results.best else ""
        lines.append([job.name, job.status, time.strftime("%Y-%m-%d %H:%M", time.localtime(job.started)), best])
    print(columns(lines, left=4))
