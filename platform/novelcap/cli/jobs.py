"""Commands that plan and run jobs."""

import os
import sys
from typing import Annotated

import typer

from novelcap.cli import options


def demo(overrides: options.Overrides = None, workspace: options.Workspace = None) -> None:
    """Run the whole pipeline on generated scenes."""
    run("demo", overrides, workspace)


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
    from novelcap.files import read_json
    from novelcap.reports.terminal import results_text
    from novelcap.tracking.store import is_server, tracking_uri
    from novelcap.workspace import Workspace, data_root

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


def check(
    job: options.Job,
    overrides: options.Overrides = None,
    workspace: options.Workspace = None,
    data: options.Data = None,
    smoke: options.Smoke = False,
    row: options.Rows = None,
    all_images: Annotated[bool, typer.Option("--all-images", help="Open every image, however many there are.")] = False,
) -> None:
    """Validate a job's settings and inputs, and print its plan and what is cached."""
    from novelcap.config.loader import load_job

    file = load_job(job, overrides or (), smoke=smoke, only_rows=row or ())

    from novelcap.driver.check import check_inputs, planned_stages
    from novelcap.driver.prepare import prepare
    from novelcap.pipeline.store import Store
    from novelcap.reports.terminal import census_tables, columns
    from novelcap.workspace import Workspace, data_root

    prepared = prepare(file, Store(Workspace.at(workspace).cache), data_root(data))
    warnings = check_inputs(prepared, all_images)
    print(f"{file.job.name}, protocol {prepared.planner.dataset.protocol}\n\n{census_tables(prepared.census)}\n")
    print(
        columns(
            [
                ["stage", "key", "state"],
                *([each.label, each.key, "cached" if each.done else "to compute"] for each in planned_stages(prepared)),
            ],
            3,
        )
    )
    for search in prepared.searches:
        planned = search.space.planned(search.settings.trials)
        extent = f"{planned} trials" if planned else f"{search.settings.minutes:g} minutes"
        print(f"then {extent} over {', '.join(search.space.parameters)}")
    for kind, lines in (("note", prepared.notes()), ("warning", warnings)):
        for line in lines:
            print(f"{kind}: {line}", file=sys.stderr)
