"""Commands that score caption files."""

import json
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from novelcap.cli import options

commands = typer.Typer()


def print_metrics(metrics: dict[str, Any], intervals: dict[str, list[float]]) -> None:
    from novelcap.reports.columns import columns

    lines = [
        [
            name,
            "unavailable" if value is None else f"{value:.2f}",
            "[{:.2f}, {:.2f}]".format(*intervals[name]) if name in intervals else "",
        ]
        for name, value in metrics.items()
    ]
    print(columns([["metric", "%", "95% interval"], *lines]))


@commands.command()
def score(
    references: Annotated[Path, typer.Option(help="Reference captions, in COCO's annotation format.")],
    results: Annotated[Path, typer.Option(help="One caption an image, in COCO's results format or JSON Lines.")],
    objects: Annotated[str | None, typer.Option(help="heldout-coco, heldout-flickr8k, or a file of objects.")] = None,
    subset: Annotated[bool, typer.Option("--subset", help="Score only the images that the results have.")] = False,
    as_json: options.Json = False,
) -> None:
    """Score anyone's results file."""
    from novelcap.evaluation.score_files import score_files
    from novelcap.evaluation.text import java

    scores = score_files(references, results, objects, subset, resamples=0 if as_json else 1000)
    if not java.available():
        print(f"note: {java.HOW_TO_GET}", file=sys.stderr)
    for line in scores.objects:
        if not line["positives"]:
            print(f"warning: no reference names '{line['object']}', so its F1 counts as 0.", file=sys.stderr)
    print(json.dumps(scores.metrics, indent=1)) if as_json else print_metrics(scores.metrics, scores.intervals)
