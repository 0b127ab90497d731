"""Commands for jobs on a cluster, through the Ray Jobs API."""

import sys
import time
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

from novelcap.cli import options
from novelcap.cli.job_records import local_logs, local_status
from novelcap.cluster.start import cluster_address
from novelcap.errors import UserError, redact

if TYPE_CHECKING:
    from novelcap.cluster.submit import Jobs

Url = Annotated[
    str | None,
    typer.Option(envvar=["RAY_API_SERVER_ADDRESS", "RAY_ADDRESS"], help="The cluster's dashboard.", metavar="URL"),
]
Which = Annotated[
    str | None, typer.Argument(help="A submission's id, or a job's name.", metavar="[ID]", show_default="the latest")
]

commands = typer.Typer()


@commands.command()
def submit(
    job: options.Job,
    overrides: options.Overrides = None,
    address: Url = None,
    workspace: options.Workspace = None,
    data: options.Data = None,
    smoke: options.Smoke = False,
    row: options.Rows = None,
    recompute: options.Recompute = None,
    detach: Annotated[bool, typer.Option("--detach", help="Print the id and return at once.")] = False,
) -> None:
    """Run a job on a cluster. --workspace and --data are as the cluster sees them."""
    from novelcap.cluster.submit import Jobs
    from novelcap.config.loader import load_job

    load_job(job, overrides or (), smoke=smoke, only_rows=row or ())  # refuses a row that the job lacks
    file, arguments = load_job(job, overrides or (), smoke=smoke), []
    for flag, value in (("--workspace", workspace), ("--data", data)):
        if value and not value.startswith(("/", "s3://")):
            raise UserError(f"{flag} must be a full path that all nodes share, or s3://BUCKET/PREFIX, not {value}.")
        if value:
            arguments += [flag, value]
    arguments += [f"--recompute={stage}" for stage in recompute or ()]
    jobs = Jobs(address)
    submission = jobs.submit(file, arguments, row or ())
    if detach:
        print(submission)
        return
    print(f"Submitted {submission}", file=sys.stderr)
    _follow(jobs, submission)


@commands.command()
def status(submission: Which = None, address: Url = None, workspace: options.Workspace = None) -> None:
    """Show how the cluster's jobs stand, or one of them. Without an address, the workspace's."""
    if not cluster_address(address):
        local_status(submission, workspace)
        return
    from novelcap.cluster.submit import Jobs
    from novelcap.reports.columns import columns

    jobs = Jobs(address)
    lines = []
    for job in [jobs.find(submission)] if submission else jobs.all():
        submitted = time.strftime("%Y-%m-%d %H:%M", time.localtime(job.started))
        lines.append([job.id, job.status, submitted, "" if job.exit_status is None else str(job.exit_status)])
    print(columns([["id", "status", "submitted", "exit"], *lines], 3))


@commands.command()
def logs(
    submission: Which = None,
    address: Url = None,
    follow: Annotated[bool, typer.Option("--follow", help="Go on until the job ends, and exit as it does.")] = False,
    workspace: options.Workspace = None,
) -> None:
    """Print the output of a job on the cluster. Without an address, of one in the workspace."""
    if not cluster_address(address):
        local_logs(submission, workspace, follow)
        return
    from novelcap.cluster.submit import Jobs

    jobs = Jobs(address)
    submission = jobs.find(submission).id
    if follow:
        _follow(jobs, submission)
    print(jobs.logs(submission), end="")


@commands.command()
def stop(
    submission: Annotated[str, typer.Argument(help="A submission's id, or a job's name.", metavar="ID")],
    address: Url = None,
) -> None:
    """Stop a submitted job. Submitting it again goes on from there."""
    from novelcap.cluster.submit import Jobs

    jobs = Jobs(address)
    ended = jobs.stop(jobs.find(submission).id)
    print(f"{ended.id} {ended.status}")


def _follow(jobs: "Jobs", submission: str) -> NoReturn:
    try:
        ended = jobs.follow(submission, lambda text: print(text, end="", flush=True))
    except KeyboardInterrupt:
        print(f"The job goes on. `novelcap stop {submission}` stops it.", file=sys.stderr)
        raise typer.Exit(130) from None
    if ended.status == "failed" and ended.exit_code not in (1, 2):
        print(f"error: {redact(ended.message.partition(chr(10))[0])}", file=sys.stderr)
    raise typer.Exit(ended.exit_status or 0)
