"""Commands that use a saved model."""

import json
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

import typer

from novelcap.cli import options
from novelcap.cli.scoring import print_metrics
from novelcap.errors import UserError

commands = typer.Typer()
TrustCode = Annotated[bool, typer.Option("--trust-code", help="Run the Python source that a plug-in model carries.")]


def _image_paths(given: list[Path]) -> list[Path]:
    from novelcap.data.folders import image_files

    paths = []
    for path in given:
        if not path.exists():
            raise UserError(f"There is no file or folder {path}.")
        inside = [path / name for name in image_files(path)] if path.is_dir() else [path]
        if not inside:
            raise UserError(f"{path} holds no image files.")
        paths += inside
    return paths


@commands.command()
def caption(
    images: Annotated[list[Path], typer.Argument(metavar="IMAGE_OR_FOLDER...", show_default=False)],
    model: options.Model,
    objects: Annotated[
        list[str] | None,
        typer.Option(help="More objects to look for in this call, by name alone, with commas between.", metavar="A,B"),
    ] = None,
    as_json: options.Json = False,
    trust_code: TrustCode = False,
    workspace: options.Workspace = None,
    address: options.Address = None,
) -> None:
    """Caption your own photos."""
    from novelcap.commands.find_model import locate
    from novelcap.storage.workspace import Workspace

    paths, opened = _image_paths(images), Workspace.at(workspace)
    names = [name for listed in objects or () for name in listed.split(",")]
    with locate(model, opened) as located:
        from novelcap.inference.batch import A_FEW_PHOTOS, caption_files
        from novelcap.inference.model import SavedModel
        from novelcap.inference.teach import with_objects

        with with_objects(*located, names, trust_code) as (card, root):
            if len(paths) < A_FEW_PHOTOS:
                results = SavedModel(card, root, trust_code=trust_code).describe(paths)
            else:
                results = caption_files(card, root, paths, opened, address=address, trust_code=trust_code)
    if as_json:
        print(json.dumps([asdict(result) for result in results], indent=1, ensure_ascii=False))
    for result in results:
        if result.error:
            print(f"warning: Skipped {result.image} ({result.error}).", file=sys.stderr)
        elif not as_json:
            print(f"{result.image}\t{result.caption}")
    if all(result.error for result in results):
        raise UserError("None of the images could be read.")


@commands.command()
def evaluate(
    job: options.Job,
    model: options.Model,
    overrides: options.Overrides = None,
    split: Annotated[Literal["val", "test"], typer.Option(help="The images to score on.")] = "test",
    as_json: options.Json = False,
    trust_code: TrustCode = False,
    workspace: options.Workspace = None,
    data: options.Data = None,
    address: options.Address = None,
) -> None:
    """Score a saved model on a job's data, with that job's decoding."""
    from novelcap.config.loader import load_job

    file = load_job(job, overrides or ())

    from novelcap.commands.evaluate import evaluate_model
    from novelcap.storage.workspace import Workspace, data_root

    outcome, folder = evaluate_model(
        model, file.job, split, Workspace.at(workspace), data_root(data), address, trust_code
    )
    print(json.dumps(outcome, indent=1)) if as_json else print_metrics(outcome["metrics"], outcome["intervals"])
    for warning in outcome["warnings"]:
        print(f"warning: {warning}", file=sys.stderr)
    for reason in outcome["departures"]:
        print(f"note: not comparable with published results: {reason}.", file=sys.stderr)
    print(f"Captions and scores: {folder}", file=sys.stderr)


@commands.command()
def export(
    model: options.Model,
    out: Annotated[Path, typer.Option(help="Where to write the copy.", metavar="DIR")],
    workspace: options.Workspace = None,
) -> None:
    """Copy a model into one folder, with any pretrained language model that it only names."""
    from novelcap.commands.find_model import locate
    from novelcap.inference.export import export_whole, refuse_existing
    from novelcap.storage.workspace import Workspace

    refuse_existing(out)
    with locate(model, Workspace.at(workspace)) as (card, root):
        export_whole(card, root, out)
    print(out)


@commands.command()
def teach(
    model: options.Model,
    word: Annotated[
        str, typer.Option(help="The object's name, in the singular. It may be several words.", metavar="W")
    ],
    out: Annotated[Path, typer.Option(help="Where to write the new model.", metavar="DIR")],
    folder: Annotated[
        Path | None,
        typer.Argument(
            help="Example photos of the object. A model that detects by name needs none.",
            metavar="[FOLDER]",
            show_default=False,
        ),
    ] = None,
    like: Annotated[
        list[str] | None,
        typer.Option(
            help="A known noun that is used as the word is. May be repeated.",
            show_default="what the model sees in the photos, or the nouns nearest the name",
            metavar="NOUN",
        ),
    ] = None,
    trust_code: TrustCode = False,
    workspace: options.Workspace = None,
) -> None:
    """Add an object to a trained model from example photos or its name, without training."""
    from novelcap.commands.find_model import locate
    from novelcap.storage.workspace import Workspace

    photos = _image_paths([folder] if folder else [])
    with locate(model, Workspace.at(workspace)) as (card, root):
        from novelcap.inference.teach import teach as add_lesson

        outcome = add_lesson(card, root, word, photos, out, like or (), trust_code)
    for photo in outcome.skipped:
        print(f"warning: Skipped {photo}.", file=sys.stderr)
    how = "It is found by its name."
    if outcome.found is not None:
        how = f"Of the {outcome.photos} photos, {outcome.found:.0%} are recognised from the others."
    print(f"'{word}' is used like {', '.join(outcome.like)}. {how}", file=sys.stderr)
    print(out)
