"""Commands that look into a data set."""

import json
import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from novelcap.cli import options
from novelcap.errors import UserError, examples

if TYPE_CHECKING:
    from novelcap.config.schema import Job
    from novelcap.data.dataset import ImageSet

commands = typer.Typer()


def _pairs(job: "Job", root: Path, workspace: str | None) -> "ImageSet":
    """The workspace is written to only if photos must be unpacked or generated."""
    from novelcap.cache.entries import Cache
    from novelcap.planning.data import read_pairs
    from novelcap.storage.workspace import Workspace

    return read_pairs(job, Cache(Workspace.at(workspace).cache), root)


@commands.command()
def classes(
    job: options.Job,
    out: Annotated[Path, typer.Option(help="Where to write the list, for data.classes.list.")],
    overrides: options.Overrides = None,
    words: Annotated[
        Path | None, typer.Option(help="The wanted classes, one a line.", show_default="all folders")
    ] = None,
    data: options.Data = None,
    workspace: options.Workspace = None,
) -> None:
    """Build a list of the classes that a job's captions never name."""
    from novelcap.config.loader import load_job
    from novelcap.data.class_folders import class_names, find_class_folders
    from novelcap.data.class_lists import build_class_list
    from novelcap.data.classes import MIN_IMAGES
    from novelcap.storage.files import write_text
    from novelcap.storage.text_files import read_lines
    from novelcap.storage.workspace import data_root

    loaded, root = load_job(job, overrides or ()).job, data_root(data)
    settings = loaded.data
    if not settings.classes:
        raise UserError(f"{job} has no data.classes to build a list for.")
    if out.exists():
        raise UserError(f"{out} exists. Choose another --out, or delete it.")
    folders = find_class_folders(settings.classes, root)
    available = class_names(folders, settings.classes, root)
    captions = [
        text for photo in _pairs(loaded, root, workspace).photos if photo.split == "train" for text in photo.captions
    ]
    listed = build_class_list(available, captions, [line for _, line in read_lines(words)] if words else None)
    small = [folder for folder in listed.chosen if len(folders.files(folder)) < MIN_IMAGES]
    chosen = [f"{folder}\t{name}" for folder, name in listed.chosen.items() if folder not in small]
    left_out = [f"ambiguous: {word} is {examples(fitting, 10)}" for word, fitting in listed.ambiguous.items()]
    left_out += [f"already paired: {word}, in {count} captions" for word, count in listed.paired.items()]
    left_out += [f"unmatched: {word}" for word in listed.unmatched]
    left_out += [f"too few images: {folder}" for folder in small]
    for line in [f"note: {note}" for note in folders.notes] + left_out:
        print(line, file=sys.stderr)
    if not chosen:
        raise UserError(f"No class of {folders.root} is left for the list, so none is written.")
    write_text(out, "".join(f"{line}\n" for line in chosen + [f"# {line}" for line in left_out]))
    print(
        f"{out}: {len(chosen)} classes. Left out: {len(listed.ambiguous)} ambiguous, "
        f"{len(listed.paired)} already paired, {len(listed.unmatched)} unmatched, {len(small)} with too few images."
    )


@commands.command()
def objects(
    job: options.Job,
    overrides: options.Overrides = None,
    top: Annotated[int, typer.Option(min=1, help="How many to show.")] = 30,
    min_images: Annotated[int, typer.Option(min=1, help="The fewest training images that an object needs.")] = 3,
    max_images: Annotated[
        int | None, typer.Option(min=1, help="The most that it may have.", show_default="5%, or 50 in a small set")
    ] = None,
    words: Annotated[
        str | None, typer.Option(help="Count these names, with commas between, and suggest none.", metavar="A,B")
    ] = None,
    data: options.Data = None,
    workspace: options.Workspace = None,
    as_json: options.Json = False,
) -> None:
    """Suggest objects to hold out, with their images in each split, their forms and near forms."""
    from novelcap.config.loader import load_job
    from novelcap.data.candidates import count_objects, suggest_objects
    from novelcap.data.near_forms import near_forms, near_forms_note
    from novelcap.data.objects import NovelObject
    from novelcap.reports.census import candidates_table
    from novelcap.storage.workspace import data_root

    images = _pairs(load_job(job, overrides or ()).job, data_root(data), workspace)
    for note in images.notes:
        print(f"note: {note}", file=sys.stderr)
    if words:
        named = [NovelObject.inflected(word.strip()) for word in words.split(",") if word.strip()]
        candidates = count_objects(images.photos, named)
    else:
        candidates = suggest_objects(images.photos, max_images, min_images)[:top]
    if not candidates:
        raise UserError(
            "No noun of the captions fits. Lower --min-images, raise --max-images, or name some in --words."
        )
    training = [photo for photo in images.photos if photo.split == "train"]
    near = near_forms([NovelObject.inflected(candidate.name) for candidate in candidates], training)
    if as_json:
        records = [asdict(candidate) | {"near_forms": terms} for candidate, terms in zip(candidates, near, strict=True)]
        print(json.dumps(records, indent=1))
        return
    print(candidates_table(candidates), flush=True)
    for candidate, terms in zip(candidates, near, strict=True):
        if terms:
            print(f"note: {near_forms_note(candidate.name, terms)}", file=sys.stderr)
