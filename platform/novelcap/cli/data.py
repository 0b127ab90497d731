"""Commands that look into a data set."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from novelcap.cli import options
from novelcap.errors import UserError, examples

commands = typer.Typer()


@commands.command()
def classes(
    job: options.Job,
    out: Annotated[Path, typer.Option(help="Where to write the list, for data.classes.list.")],
    overrides: options.Overrides = None,
    words: Annotated[
        Path | None, typer.Option(help="The wanted classes, one a line.", show_default="all folders")
    ] = None,
    data: options.Data = None,
) -> None:
    """Build a list of the classes that a job's captions never name."""
    from novelcap.config.loader import load_job
    from novelcap.data.classes import build_class_list, folder_names
    from novelcap.data.dataset import read_captioned
    from novelcap.storage.files import write_text
    from novelcap.storage.text_files import read_lines
    from novelcap.storage.workspace import data_root

    settings, root = load_job(job, overrides or ()).job.data, data_root(data)
    if not settings.classes:
        raise UserError(f"{job} has no data.classes to build a list for.")
    if out.exists():
        raise UserError(f"{out} exists. Choose another --out, or delete it.")
    available = folder_names(settings.classes, root)
    captions = [
        text
        for photo in read_captioned(settings.paired, root)[0].photos
        if photo.split == "train"
        for text in photo.captions
    ]
    found = build_class_list(available, captions, [line for _, line in read_lines(words)] if words else None)
    left_out = [f"ambiguous: {word} is {examples(folders, 10)}" for word, folders in found.ambiguous.items()]
    left_out += [f"already paired: {word}, in {count} captions" for word, count in found.paired.items()]
    left_out += [f"unmatched: {word}" for word in found.unmatched]
    write_text(
        out,
        "".join(
            [*(f"{folder}\t{name}\n" for folder, name in found.chosen.items()), *(f"# {line}\n" for line in left_out)]
        ),
    )
    print("\n".join(left_out), file=sys.stderr)
    print(
        f"{out}: {len(found.chosen)} classes. Left out: {len(found.ambiguous)} ambiguous, "
        f"{len(found.paired)} already paired, {len(found.unmatched)} unmatched."
    )
