"""Commands that run jobs."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from novelcap.cli import options
from novelcap.storage.workspace import Workspace, data_root

if TYPE_CHECKING:
    from novelcap.driver.job import Outcome

commands = typer.Typer()


@commands.command()
def demo(overrides: options.Overrides = None, workspace: options.Workspace = None) -> None:
    """Run the whole pipeline on generated scenes."""
    run("demo", overrides, workspace)


@commands.command()
def run(
    job: options.Job,
    overrides: options.Overrides = None,
    workspace: options.Workspace = None,
    data: options.Data = None,
    address: options.Address = None,
    smoke: options.Smoke = False,
    row: options.Rows = None,
    recompute: options.Recompute = None,
) -> None:
    """Run a job, going on from whatever is already computed."""
    from novelcap.config.loader import load_job

    file, opened = load_job(job, overrides or (), smoke=smoke, only_rows=row or ()), Workspace.at(workspace)
    with _stoppable():
        from novelcap.driver.job import run_job

        outcome = run_job(file, opened, data_root(data), address, recompute or ())
    if _print_outcome(outcome, opened):
        raise typer.Exit(1)


@commands.command()
def reproduce(
    folder: Annotated[Path, typer.Argument(help="A job's report folder.", metavar="REPORT", show_default=False)],
    trust_code: Annotated[
        bool, typer.Option("--trust-code", help="Run the plug-in's source that the folder holds.")
    ] = False,
    workspace: options.Workspace = None,
    data: options.Data = None,
    address: options.Address = None,
) -> None:
    """Run the job of a report folder again, and say whether the results agree."""
    opened = Workspace.at(workspace)
    with _stoppable():
        from novelcap.commands.reproduce import reproduce as repeat

        warn = partial(print, file=sys.stderr)
        outcome, verdict = repeat(folder, opened, data_root(data), address, trust_code, warn)
    _print_outcome(outcome, opened)
    print(f"\n{verdict.text}")
    if not verdict.agrees:
        raise typer.Exit(1)


@contextmanager
def _stoppable() -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        print("Stopped. Run the same command to go on from here.", file=sys.stderr, flush=True)
        # Threads that were waiting on Ray would print their errors during a normal exit.
        os._exit(130)


def _print_outcome(outcome: "Outcome", workspace: Workspace) -> bool:
    """Returns whether any run failed."""
    from novelcap.reports.folder import PAGE, RESULTS, open_results
    from novelcap.reports.terminal import results_text
    from novelcap.tracking.ui import running_port, server_address, ui_address

    results = open_results(outcome.folder / RESULTS)
    print(results_text(results))
    print(f"\nReport: {workspace.stored(outcome.folder) / PAGE}")
    if outcome.links:
        serving = server_address(workspace) or running_port(workspace)
        print("MLflow:" if serving else "MLflow, once `novelcap ui` is running:")
    for title, path in outcome.links.items():
        print(f"  {title}: {ui_address(workspace)}{path}")
    for run in results.failures:
        print(f"failed: {run.name}: {run.error}", file=sys.stderr)
    if results.failures:
        print(f"The log is {outcome.log}", file=sys.stderr)
    return bool(results.failures)
