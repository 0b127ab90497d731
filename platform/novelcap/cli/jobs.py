"""Commands that run jobs."""

import os
import sys

import typer

from novelcap.cli import options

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

    file = load_job(job, overrides or (), smoke=smoke, only_rows=row or ())

    from novelcap.driver.job import run_job
    from novelcap.reports.terminal import results_text
    from novelcap.storage.files import read_json
    from novelcap.storage.workspace import Workspace, data_root
    from novelcap.tracking.client import is_server, tracking_uri

    place = Workspace.at(workspace)
    try:
        outcome = run_job(file, place, data_root(data), address, recompute or ())
    except KeyboardInterrupt:
        print("Stopped. Run the same command to go on from here.", file=sys.stderr, flush=True)
        # Threads that were waiting on Ray would print their errors during a normal exit.
        os._exit(130)
    print(results_text(outcome.results, read_json(outcome.folder / "details.json")["resampled"]))
    print(f"\nReport: {place.stored(outcome.folder) / 'index.html'}")
    print(f"MLflow{'' if is_server(tracking_uri(place)) else ', once `novelcap ui` is running'}: {outcome.link}")
    if outcome.failures:
        for failure in outcome.failures:
            print(f"failed: {failure['name']}: {failure['error']}", file=sys.stderr)
        print(f"The log is {outcome.log}", file=sys.stderr)
        raise typer.Exit(1)
