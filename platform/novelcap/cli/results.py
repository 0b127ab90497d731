"""Commands that score and show results."""

import json
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from novelcap.cli import options
from novelcap.errors import UserError


def print_metrics(metrics: dict[str, Any], intervals: dict[str, list[float]]) -> None:
    from novelcap.reports.terminal import columns

    lines = [
        [
            name,
            "unavailable" if value is None else f"{value:.2f}",
            "[{:.2f}, {:.2f}]".format(*intervals[name]) if name in intervals else "",
        ]
        for name, value in metrics.items()
    ]
    print(columns([["metric", "%", "95% interval"], *lines]))


def score(
    references: Annotated[Path, typer.Option(help="Reference captions, in COCO's annotation format.")],
    results: Annotated[Path, typer.Option(help="One caption an image, in COCO's results format or JSON Lines.")],
    objects: Annotated[str | None, typer.Option(help="heldout-coco, heldout-flickr8k, or a file of objects.")] = None,
    subset: Annotated[bool, typer.Option("--subset", help="Score only the images that the results have.")] = False,
    as_json: options.Json = False,
) -> None:
    """Score anyone's results file."""
    from novelcap.scoring import java
    from novelcap.scoring.files import score_files

    scores = score_files(references, results, objects, subset, resamples=0 if as_json else 1000)
    if not java.available():
        print(f"note: {java.HOW_TO_GET}", file=sys.stderr)
    for line in scores.objects:
        if not line["positives"]:
            print(f"warning: no reference names '{line['object']}', so its F1 counts as 0.", file=sys.stderr)
    print(json.dumps(scores.metrics, indent=1)) if as_json else print_metrics(scores.metrics, scores.intervals)


def report(
    jobs: Annotated[
        list[str] | None,
        typer.Argument(help="Job names or MLflow run ids.", metavar="[JOB]...", show_default="the latest job"),
    ] = None,
    workspace: options.Workspace = None,
) -> None:
    """Rebuild a report from MLflow, or compare several jobs."""
    from novelcap.tracking.rebuild import rebuild_report
    from novelcap.workspace import Workspace

    names = [Path(job).stem if job.endswith((".yaml", ".yml")) else job for job in jobs or []]
    print(rebuild_report(Workspace.at(workspace), names) / "index.html")


def ui(
    workspace: options.Workspace = None,
    port: Annotated[int, typer.Option(min=1, max=65535, help="The port on 127.0.0.1.")] = 5000,
) -> None:
    """Serve the MLflow UI on this machine only."""
    from novelcap.tracking.store import is_server, open_store, tracking_uri, ui_address
    from novelcap.tracking.ui import is_listening, serve
    from novelcap.workspace import Workspace

    place = Workspace.at(workspace)
    if is_server(tracking_uri(place)):
        print(f"MLFLOW_TRACKING_URI is a server, which has its own UI: {ui_address(place)}")
        return
    _, experiment = open_store(place, create=False)
    if is_listening(port):
        raise UserError(f"Port {port} is in use. Choose another with --port.")
    serve(
        place,
        port,
        lambda: print(f"http://127.0.0.1:{port}/#/experiments/{experiment}/runs  (Ctrl-C stops it)", flush=True),
    )
