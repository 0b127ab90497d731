"""Commands that check a job or a machine before any time is spent."""

import sys
from typing import Annotated

import typer

from novelcap.cli import options

commands = typer.Typer()


@commands.command()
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

    from novelcap.cache.entries import Cache
    from novelcap.driver.check import check_inputs, planned_stages
    from novelcap.driver.prepare import prepare
    from novelcap.reports.census import census_tables
    from novelcap.reports.columns import columns
    from novelcap.storage.workspace import Workspace, data_root

    prepared = prepare(file, Cache(Workspace.at(workspace).cache), data_root(data))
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
