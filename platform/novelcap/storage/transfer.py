"""Copies between this node's disk and a shared folder or bucket. A reader never sees half a file."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from novelcap.storage.paths import stays_inside
from novelcap.storage.places import place

# A transfer mostly waits for the server. The S3 client keeps ten connections.
_AT_ONCE = 10


def copy(source: Path, target: Path) -> None:
    place(target).copy_from(source)


def copy_many(source: Path, target: Path, names: Iterable[str], last: str = "") -> None:
    """Copies the named files from one folder to another, several at a time. `last` arrives after the others."""
    safe = list(filter(stays_inside, names))
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        list(pool.map(lambda name: copy(source / name, target / name), [name for name in safe if name != last]))
    if last in safe:
        copy(source / last, target / last)


def mirror(source: Path, target: Path, last: str = "") -> None:
    """Makes the folder `target` hold what `source` does. The file named `last` arrives after the others."""
    wanted = place(source).stamps()
    copy_many(source, target, wanted, last)
    for name in place(target).stamps().keys() - wanted:
        place(target / name).delete()
