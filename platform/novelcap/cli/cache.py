"""Commands for the cache."""

import time
from typing import TYPE_CHECKING, Annotated

import typer

from novelcap.cli import options

if TYPE_CHECKING:
    from novelcap.cache.entries import Entry

cache = typer.Typer(help="List or prune cached stages.", no_args_is_help=True, rich_markup_mode=None)


def size_text(count: int) -> str:
    return f"{count / 1e9:.2f} GB" if count >= 1e9 else f"{count / 1e6:.1f} MB"


def _label(entry: "Entry") -> str:
    from novelcap.cache.manifest import MANIFEST, Manifest
    from novelcap.storage.places import place

    # Sizes alone, since a list should not read a whole workspace that has been copied.
    manifest, stamps = Manifest.read(entry.home), place(entry.home).stamps()
    if manifest and manifest.has_sizes_of(stamps):
        return manifest.label
    return f"{entry.stage} ({'damaged' if MANIFEST in stamps else 'unfinished'})"


@cache.command("list")
def list_entries(workspace: options.Workspace = None) -> None:
    """List the cached stages."""
    from novelcap.cache.entries import Cache
    from novelcap.reports.columns import columns
    from novelcap.storage.workspace import Workspace

    entries = [(entry, entry.size()) for entry in Cache(Workspace.at(workspace).cache).entries()]
    lines = []
    for entry, size in entries:
        start = entry.start()
        begun = time.strftime("%Y-%m-%d %H:%M", time.localtime(start.time)) if start else ""
        lines.append([_label(entry), entry.key, begun, size_text(size)])
    print(
        columns(
            [
                ["stage", "key", "started", "size"],
                *lines,
                ["total", "", "", size_text(sum(size for _, size in entries))],
            ],
            3,
        )
    )


@cache.command()
def prune(
    everything: Annotated[bool, typer.Option("--all", help="Also what jobs rest on.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would go.")] = False,
    workspace: options.Workspace = None,
) -> None:
    """Delete the stages that no job rests on, finished or not. Reports, models and MLflow's records stay."""
    from novelcap.commands.housekeeping import prune_cache
    from novelcap.storage.workspace import Workspace

    sizes = prune_cache(Workspace.at(workspace), everything, dry_run)
    print(f"{'Would delete' if dry_run else 'Deleted'} {len(sizes)} stages, {size_text(sum(sizes))}.")
