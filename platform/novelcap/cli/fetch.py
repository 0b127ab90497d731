"""The command that downloads data sets."""

from typing import Annotated

import typer

from novelcap.cli import options
from novelcap.data.sources import SOURCES, source_named
from novelcap.errors import UserError

commands = typer.Typer()


@commands.command()
def fetch(
    name: Annotated[str, typer.Argument(help=f"One of {', '.join(SOURCES)}.")], data: options.Data = None
) -> None:
    """Download a data set into the data folder, where the shipped jobs look for it."""
    from novelcap.data.fetch import fetch as download
    from novelcap.storage.places import is_remote
    from novelcap.storage.workspace import data_root

    root = data_root(data)
    if is_remote(root):
        raise UserError("`fetch` writes to a folder. Fetch there, then copy it with `aws s3 sync` or rclone.")
    print(download(source_named(name), root))
