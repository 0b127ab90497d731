"""Commands for data sets and the cache."""

import sys
import time
from pathlib import Path
from typing import Annotated

import typer

from novelcap.cli import options
from novelcap.errors import UserError, examples

cache = typer.Typer(help="List or prune cached stages.", no_args_is_help=True, rich_markup_mode=None)


def fetch(
    name: Annotated[str, typer.Argument(help="coco2014, flickr8k, glove or dcc-lists.")], data: options.Data = None
) -> None:
    """Download a data set into the data folder, where the shipped jobs look for it."""
    from novelcap.data.fetch import fetch as download
    from novelcap.data.sources import source_named
    from novelcap.storage.places import is_remote
    from novelcap.workspace import data_root

    if is_remote(root := data_root(data)):
        raise UserError("`fetch` writes to a folder. Fetch there, then copy it with `aws s3 sync` or rclone.")
    print(download(source_named(name), root))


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
    from novelcap.data.text_files import read_lines
    from novelcap.files import write_text
    from novelcap.workspace import data_root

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


def _size(count: int) -> str:
    return f"{count / 1e9:.2f} GB" if count >= 1e9 else f"{count / 1e6:.1f} MB"


@cache.command("list")
def list_entries(workspace: options.Workspace = None) -> None:
    """List the cached stages."""
    from novelcap.pipeline.store import Store
    from novelcap.reports.terminal import columns
    from novelcap.workspace import Workspace

    entries = [(entry, entry.size()) for entry in Store(Workspace.at(workspace).cache).entries()]
    lines = [
        [
            entry.manifest()["label"] if entry.complete else f"{entry.stage} (unfinished)",
            entry.key,
            time.strftime("%Y-%m-%d %H:%M", time.localtime(entry.started)),
            _size(size),
        ]
        for entry, size in entries
    ]
    print(
        columns(
            [["stage", "key", "started", "size"], *lines, ["total", "", "", _size(sum(size for _, size in entries))]], 3
        )
    )


@cache.command()
def prune(
    everything: Annotated[bool, typer.Option("--all", help="Also what the latest reports rest on.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would go.")] = False,
    workspace: options.Workspace = None,
) -> None:
    """Delete the stages that no job's latest report rests on. Reports, models and MLflow's records stay."""
    from novelcap.driver.prune import prune_cache
    from novelcap.workspace import Workspace

    sizes = prune_cache(Workspace.at(workspace), everything, dry_run)
    print(f"{'Would delete' if dry_run else 'Deleted'} {len(sizes)} stages, {_size(sum(sizes))}.")
