"""Commands that check a job or a machine before any time is spent."""

import json
import sys
from typing import TYPE_CHECKING, Annotated

import typer

from novelcap.cli import options
from novelcap.cli.cache import size_text

if TYPE_CHECKING:
    from novelcap.cluster.resources import Allocation
    from novelcap.commands.estimate import Estimate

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
    estimate: Annotated[
        bool, typer.Option("--estimate", help="Also time a few steps of each stage, and print time, disk and memory.")
    ] = False,
    address: Annotated[
        str | None,
        typer.Option(envvar="RAY_ADDRESS", help="The Ray cluster to estimate for.", show_default="this machine"),
    ] = None,
) -> None:
    """Validate a job's settings and inputs, and print its plan and what is cached."""
    from novelcap.config.loader import load_job

    file = load_job(job, overrides or (), smoke=smoke, only_rows=row or ())

    from novelcap.cache.entries import Cache
    from novelcap.commands.check import check_inputs, near_form_notes, planned_stages
    from novelcap.driver.prepare import prepare
    from novelcap.reports.census import census_tables
    from novelcap.reports.columns import columns
    from novelcap.storage.workspace import Workspace, data_root

    prepared = prepare(file, Cache(Workspace.at(workspace).cache), data_root(data))
    warnings = check_inputs(prepared, all_images)
    print(f"{file.job.name}, protocol {prepared.planner.dataset.protocol}\n\n{census_tables(prepared.census)}\n")
    stages = [[stage.label, stage.key, "cached" if stage.done else "to compute"] for stage in planned_stages(prepared)]
    print(columns([["stage", "key", "state"], *stages], 3))
    for sweep in prepared.sweeps:
        planned = sweep.space.planned(sweep.settings.trials)
        extent = f"{planned} trials" if planned else f"{sweep.settings.minutes:g} minutes"
        print(f"then {extent} over {', '.join(sweep.space.parameters)}")
    for kind, lines in (("note", prepared.notes() + near_form_notes(prepared.planner.dataset)), ("warning", warnings)):
        for line in lines:
            print(f"{kind}: {line}", file=sys.stderr)
    if estimate:
        from novelcap.commands.estimate import estimate_job, machines
        from novelcap.storage.places import place

        print("Timing a few steps of each stage", file=sys.stderr, flush=True)
        with machines(address) as (nodes, measure):
            figures = estimate_job(prepared, nodes, measure)
        _print_estimate(figures, place(Workspace.at(workspace).root).free_bytes())


def _print_estimate(estimate: "Estimate", free_bytes: int | None) -> None:
    from novelcap.progress.monitor import duration
    from novelcap.reports.columns import columns

    if not estimate.lines:
        print("\nNothing is left to compute.")
        return
    table = [["stage", "work", "on", "runs", "time each", "disk", "peak memory"]]
    for line in estimate.lines:
        disk = size_text(round(line.times * line.disk))
        memory = size_text(round(line.memory)) if line.memory else ""
        table.append(
            [line.label, line.amount, _workers(line.allocation), str(line.times), duration(line.seconds), disk, memory]
        )
    print(f"\n{columns(table, 3)}\n", *estimate.notes, sep="\n")
    nodes = f"{estimate.nodes.cpus} CPUs and {estimate.nodes.gpus} GPUs"
    print(f"In all about {duration(estimate.seconds)} on {nodes}, and {size_text(round(estimate.disk))} of disk.")
    if free_bytes is not None and estimate.disk > free_bytes:
        print(f"warning: the workspace's disk has only {size_text(free_bytes)} free.", file=sys.stderr)


def _workers(allocation: "Allocation | None") -> str:
    if not allocation:
        return "the driver"
    worker = f"{allocation.gpus:g} GPU" if allocation.gpus else f"{allocation.cpus} CPU"
    return worker if allocation.workers == 1 else f"{allocation.workers} x {worker}"


@commands.command()
def doctor(
    workspace: options.Workspace = None,
    data: options.Data = None,
    address: Annotated[
        str | None,
        typer.Option(envvar="RAY_ADDRESS", help="A running Ray cluster's head.", show_default="this machine alone"),
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Check this machine, or every node: versions, storage, tracking, and a real training step on each GPU."""
    from novelcap.commands.doctor import examine
    from novelcap.reports.columns import columns
    from novelcap.storage.workspace import Workspace, data_root

    nodes = examine(Workspace.at(workspace), data_root(data), address)
    checks = [{"node": node} | finding._asdict() for node, findings in nodes for finding in findings]
    failed = [line for line in checks if line["status"] == "failed"]
    if as_json:
        print(json.dumps({"format": 1, "ok": not failed, "checks": checks}, indent=1))
    else:
        print(columns([list(line.values()) for line in checks], 4))
        where = ", ".join(dict.fromkeys(line["node"] for line in failed))
        print(f"\n{len(failed)} of {len(checks)} checks failed, on {where}." if failed else "\nNo check failed.")
    if failed:
        raise typer.Exit(1)
