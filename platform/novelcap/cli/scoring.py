"""Commands that score caption files."""

import json
import sys
from collections.abc import Iterable
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from novelcap.cli import options
from novelcap.errors import UserError

if TYPE_CHECKING:
    from novelcap.data.readers.any_file import CaptionSource
    from novelcap.evaluation.from_files import Options

commands = typer.Typer()


def _text(help_text: str, metavar: str) -> Any:
    return typer.Option(help=help_text, metavar=metavar, show_default=False)


References = Annotated[Path | None, _text("Reference captions, in any format. Only CHAIR can do without.", "FILE")]
Objects = Annotated[str | None, _text("The novel objects: heldout-coco, heldout-flickr8k, or a file.", "OBJECTS")]
BenchmarkName = Annotated[str | None, _text("A benchmark's rules: a built-in name, or my_package:MyRules.", "NAME")]
Metrics = Annotated[list[str] | None, _text("Metrics to add, such as chair,image_text or my_package:MyMetric.", "A,B")]
ObjectsInImages = Annotated[Path | None, _text("For CHAIR: COCO's instances, or a mapping of id to names.", "FILE")]
Images = Annotated[str | None, _text("The folder of the images, for image_text and the report's gallery.", "DIR")]
ImageTextModel = Annotated[str | None, _text("Another SigLIP for image_text: a name on the Hub, or a folder.", "NAME")]
SubsetsBy = Annotated[list[str] | None, _text("A field of the references' images whose values name subsets.", "FIELD")]
Scorer = Annotated[str, typer.Option(help="python, or java for pycocoevalcap's own programs.", metavar="NAME")]
Subset = Annotated[bool, typer.Option("--subset", help="Score only the images that the results have.")]
Common = Annotated[bool, typer.Option("--common", help="The same, and ignore results for any other images.")]
FirstSentence = Annotated[bool, typer.Option("--first-sentence", help="Score only each caption's first sentence.")]
Split = Annotated[str | None, _text("Only this split of a file of references that has several.", "NAME")]
IdField = Annotated[str | None, _text("The field of the results that names the image.", "FIELD")]
CaptionField = Annotated[str | None, _text("The field of the results that holds the caption.", "FIELD")]
ReferenceIdField = Annotated[str | None, _text("The field of the references that names the image.", "FIELD")]
ReferenceCaptionField = Annotated[str | None, _text("The field of the references that holds the captions.", "FIELD")]


def print_metrics(metrics: dict[str, Any], intervals: dict[str, list[float]]) -> None:
    from novelcap.reports.columns import columns

    lines = [
        [name, f"{value:.2f}", "[{:.2f}, {:.2f}]".format(*intervals[name]) if name in intervals else ""]
        for name, value in metrics.items()
    ]
    print(columns([["metric", "value", "95% interval"], *lines]))


@commands.command()
def score(
    context: typer.Context,
    results: Annotated[list[Path], _text("One caption an image: COCO's results, JSON Lines, CSV and more.", "FILE")],
    references: References = None,
    objects: Objects = None,
    benchmark: BenchmarkName = None,
    metrics: Metrics = None,
    objects_in_images: ObjectsInImages = None,
    images: Images = None,
    image_text_model: ImageTextModel = None,
    subsets_by: SubsetsBy = None,
    scorer: Scorer = "python",
    subset: Subset = False,
    common: Common = False,
    first_sentence: FirstSentence = False,
    split: Split = None,
    id_field: IdField = None,
    caption_field: CaptionField = None,
    reference_id_field: ReferenceIdField = None,
    reference_caption_field: ReferenceCaptionField = None,
    per_image: Annotated[
        Path | None, _text("Write each image's scores: .csv, .json, .jsonl or .parquet.", "FILE")
    ] = None,
    data: options.Data = None,
    as_json: options.Json = False,
) -> None:
    """Score anyone's results file."""
    from novelcap.evaluation.from_files import CaptionFiles
    from novelcap.evaluation.image_table import check_table_path, image_table, write_image_table

    if len(results) > 1:
        raise UserError("`score` takes one --results. For several, run `novelcap compare` with the same arguments.")
    if per_image:
        check_table_path(per_image, [Path(file) for file in (references, *results, objects, objects_in_images) if file])
    source, settings = _references_and_options(references, context)
    files = CaptionFiles(source, results, settings)
    scores = files.scorer(files.predictions[0], resamples=0 if as_json else files.settings.resamples)
    _print_messages(files.notes, [*files.warnings, *scores.warnings])
    if as_json:
        print(json.dumps(scores.metrics, indent=1))
    else:
        print_metrics(scores.metrics, scores.intervals)
    if per_image:
        write_image_table(image_table(files.predictions[0].captions, scores.per_image()), per_image)


@commands.command()
def compare(
    context: typer.Context,
    results: Annotated[list[Path], _text("A system's captions. Give it once for each.", "FILE")],
    name: Annotated[list[str] | None, _text("A name for each --results. Files of one name are seeds.", "NAME")] = None,
    track: Annotated[
        list[str] | None, _text("paper, closed or open (the default), for each --results.", "NAME")
    ] = None,
    human: Annotated[bool, typer.Option("--human", help="Add a row for each reference against the others.")] = False,
    references: References = None,
    objects: Objects = None,
    benchmark: BenchmarkName = None,
    metrics: Metrics = None,
    objects_in_images: ObjectsInImages = None,
    images: Images = None,
    image_text_model: ImageTextModel = None,
    subsets_by: SubsetsBy = None,
    scorer: Scorer = "python",
    subset: Subset = False,
    common: Common = False,
    first_sentence: FirstSentence = False,
    split: Split = None,
    id_field: IdField = None,
    caption_field: CaptionField = None,
    reference_id_field: ReferenceIdField = None,
    reference_caption_field: ReferenceCaptionField = None,
    out: Annotated[
        Path | None, _text("The report's folder; by default, in the workspace's comparisons/.", "DIR")
    ] = None,
    workspace: options.Workspace = None,
    data: options.Data = None,
    as_json: options.Json = False,
) -> None:
    """Compare results files: one table, paired tests and a report."""
    from novelcap.commands.compare import Comparison, name_systems
    from novelcap.storage.workspace import Workspace

    source, settings = _references_and_options(references, context)
    comparison = Comparison(source, name_systems(results, name or [], track or []), settings, human)
    page = comparison.write_report(out) if out else comparison.keep_report(Workspace.at(workspace))
    if as_json:
        summary = comparison.summary(page)
        _print_messages(summary["notes"], summary["warnings"])
        print(json.dumps(summary, indent=1))
    else:
        _print_messages(comparison.files.notes, comparison.files.warnings)
        print(f"{comparison.text()}\n\nReport: {page}")


def _references_and_options(references: Path | None, context: typer.Context) -> tuple["CaptionSource", "Options"]:
    """From the flags that both commands share."""
    from novelcap.evaluation.from_files import Options, references_or_labels

    given = {field.name: context.params[field.name] for field in fields(Options)}
    settings = Options(**{name: value for name, value in given.items() if value is not None})
    return references_or_labels(references, settings)


def _print_messages(notes: Iterable[str], warnings: Iterable[str]) -> None:
    for kind, messages in (("note", notes), ("warning", warnings)):
        for message in messages:
            print(f"{kind}: {message}", file=sys.stderr)
