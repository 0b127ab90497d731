"""Commands that score caption files."""

import json
import sys
from collections.abc import Iterable
from inspect import Signature, signature
from pathlib import Path
from typing import Annotated, Any

import typer

from novelcap.cli import options
from novelcap.errors import UserError

commands = typer.Typer()


def _text(help_text: str, metavar: str) -> Any:
    return typer.Option(help=help_text, metavar=metavar, show_default=False)


def _flag(name: str, help_text: str) -> Any:
    return typer.Option(name, help=help_text)


def _shared_flags(
    references: Annotated[Path | None, _text("Reference captions. Only CHAIR can do without.", "FILE")] = None,
    objects: Annotated[str | None, _text("Novel objects: heldout-coco, heldout-flickr8k, or a file.", "LIST")] = None,
    benchmark: Annotated[str | None, _text("A built-in benchmark, or my_package:MyRules.", "NAME")] = None,
    metrics: Annotated[list[str] | None, _text("Metrics to add, such as spice or my_package:MyMetric.", "A,B")] = None,
    objects_in_images: Annotated[Path | None, _text("For CHAIR: COCO's instances, or names by id.", "FILE")] = None,
    images: Annotated[str | None, _text("The folder of the images, for image_text and the gallery.", "DIR")] = None,
    image_text_model: Annotated[str | None, _text("Another SigLIP: a name on the Hub, or a folder.", "NAME")] = None,
    subsets_by: Annotated[list[str] | None, _text("A field of the images whose values name subsets.", "FIELD")] = None,
    scorer: Annotated[str | None, _text("python (the default), or java for pycocoevalcap's programs.", "NAME")] = None,
    subset: Annotated[bool, _flag("--subset", "Score only the images that the results have.")] = False,
    common: Annotated[bool, _flag("--common", "The same, and ignore results for any other images.")] = False,
    first_sentence: Annotated[bool, _flag("--first-sentence", "Score only each caption's first sentence.")] = False,
    split: Annotated[str | None, _text("Only this split of a file of references that has several.", "NAME")] = None,
    id_field: Annotated[str | None, _text("The field of the results that names the image.", "FIELD")] = None,
    caption_field: Annotated[str | None, _text("The field of the results that holds the caption.", "FIELD")] = None,
    reference_id_field: Annotated[str | None, _text("The references' field that names the image.", "FIELD")] = None,
    reference_caption_field: Annotated[str | None, _text("The references' field with the captions.", "FIELD")] = None,
    data: options.Data = None,
) -> None:
    """Its parameters are the flags of both commands: the references, and the fields of `Options`."""


def _scoring_command(command: Any) -> Any:
    """Registers a command, with the shared flags in place of its `**flags`."""
    *own, _ = signature(command).parameters.values()
    command.__signature__ = Signature([*own, *signature(_shared_flags).parameters.values()])
    return commands.command()(command)


def print_metrics(metrics: dict[str, Any], intervals: dict[str, list[float]]) -> None:
    from novelcap.reports.columns import columns

    lines = [
        [name, f"{value:.2f}", "[{:.2f}, {:.2f}]".format(*intervals[name]) if name in intervals else ""]
        for name, value in metrics.items()
    ]
    print(columns([["metric", "value", "95% interval"], *lines]))


@_scoring_command
def score(
    results: Annotated[list[Path], _text("One caption an image: COCO's results, JSON Lines, CSV and more.", "FILE")],
    per_image: Annotated[
        Path | None, _text("Write each image's scores: .csv, .json, .jsonl or .parquet.", "FILE")
    ] = None,
    as_json: options.Json = False,
    **flags: Any,
) -> None:
    """Score anyone's results file."""
    from novelcap.evaluation.from_files import CaptionFiles, references_and_options
    from novelcap.evaluation.image_table import check_table_path, image_table, write_image_table

    if len(results) > 1:
        raise UserError("`score` takes one --results. For several, run `novelcap compare` with the same arguments.")
    if per_image:
        others = [Path(flags[name]) for name in ("references", "objects", "objects_in_images") if flags[name]]
        check_table_path(per_image, [*results, *others])
    source, settings = references_and_options(**flags)
    files = CaptionFiles(source, results, settings)
    scores = files.scorer(files.predictions[0], resamples=0 if as_json else files.settings.resamples)
    _print_messages(files.notes, [*files.warnings, *scores.warnings])
    if as_json:
        print(json.dumps(scores.metrics, indent=1))
    else:
        print_metrics(scores.metrics, scores.intervals)
    if per_image:
        write_image_table(image_table(files.predictions[0].captions, scores.per_image()), per_image)


@_scoring_command
def compare(
    results: Annotated[list[Path], _text("A system's captions. Give it once for each.", "FILE")],
    name: Annotated[list[str] | None, _text("A name for each --results. Files of one name are seeds.", "NAME")] = None,
    track: Annotated[
        list[str] | None, _text("paper, closed or open (the default), for each --results.", "NAME")
    ] = None,
    human: Annotated[bool, _flag("--human", "Add a row for each reference against the others.")] = False,
    out: Annotated[
        Path | None, _text("The report's folder; by default, in the workspace's comparisons/.", "DIR")
    ] = None,
    workspace: options.Workspace = None,
    as_json: options.Json = False,
    **flags: Any,
) -> None:
    """Compare results files: one table, paired tests and a report."""
    from novelcap.commands.compare import Comparison, name_systems
    from novelcap.evaluation.from_files import references_and_options
    from novelcap.storage.workspace import Workspace

    source, settings = references_and_options(**flags)
    comparison = Comparison(source, name_systems(results, name or [], track or []), settings, human)
    page = comparison.write_report(out) if out else comparison.keep_report(Workspace.at(workspace))
    if as_json:
        summary = comparison.summary(page)
        _print_messages(summary["notes"], summary["warnings"])
        print(json.dumps(summary, indent=1))
    else:
        _print_messages(comparison.files.notes, comparison.files.warnings)
        print(f"{comparison.text()}\n\nReport: {page}")


def _print_messages(notes: Iterable[str], warnings: Iterable[str]) -> None:
    for kind, messages in (("note", notes), ("warning", warnings)):
        for message in messages:
            print(f"{kind}: {message}", file=sys.stderr)
