"""The `novelcap` command. Commands import their libraries when they run, so that --help is instant."""

import atexit
import gc
import io
import os
import signal
import sys
from typing import Annotated

import typer

from novelcap.cli import cache, check, data, fetch, job_records, jobs, models, results, scoring, submissions
from novelcap.errors import (
    DISK_FULL,
    UserError,
    cause_of,
    database_error,
    database_mend,
    is_disk_full,
    is_infrastructure_error,
    redact,
)
from novelcap.package import __version__

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
for module in (jobs, check, submissions, scoring, models, results, fetch, data):
    app.add_typer(module.commands)
app.add_typer(job_records.jobs, name="jobs")
app.add_typer(cache.cache, name="cache")


def _print_version(asked: bool) -> None:
    if asked:
        print(__version__)
        raise typer.Exit


@app.callback()
def novelcap(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Sweeps and evaluation for novel-object image captioning."""


def main() -> None:
    # Importing PyTorch and MLflow makes millions of long-lived objects. Collecting less often saves seconds.
    gc.set_threshold(100_000, 10, 10)
    atexit.register(gc.freeze)
    os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # a λ must not end a job in an ASCII locale
    # A scheduler's SIGTERM should close runs and stop Ray just as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        app(prog_name="novelcap")
    except Exception as error:
        if is_infrastructure_error(error):
            cause = DISK_FULL if is_disk_full(error) else redact(str(error))
            print(f"error: {cause} Nothing is lost: the same command goes on from here.", file=sys.stderr)
            sys.exit(1)
        if not isinstance(error, UserError) and database_error(error):
            print(f"error: A database failed: {cause_of(error)}.{database_mend(error)}", file=sys.stderr)
            sys.exit(1)
        if not isinstance(error, UserError):
            raise
        print(f"error: {redact(str(error))}", file=sys.stderr)
        sys.exit(2)
