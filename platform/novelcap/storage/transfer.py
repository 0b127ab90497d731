"""Copies between this node's disk and a shared folder or bucket. A reader never sees half a file."""

import shutil
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from novelcap.storage.files import atomic
from novelcap.storage.paths import bucket_of, delete, files_in, is_remote, stays_inside

# A transfer mostly waits for the server. The S3 client keeps ten connections.
_AT_ONCE = 10


def copy(source: Path, target: Path) -> None:
    if is_remote(target):
        bucket, name = bucket_of(target)
        bucket.put_file(str(source), name)
        return
    with atomic(target) as scratch:
        if is_remote(source):
            bucket, name = bucket_of(source)
            bucket.get_file(name, str(scratch))
        else:
            shutil.copyfile(source, scratch)


def copy_many(source: Path, target: Path, names: Iterable[str], missing_ok: bool = False) -> list[str]:
    """Copies the named files from one folder to another, several at a time. Returns the names that were missing."""

    def arrived(name: str) -> bool:
        try:
            copy(source / name, target / name)
        except FileNotFoundError:
            if not missing_ok:
                raise
            return False
        return True

    names = list(names)
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        return [name for name, found in zip(names, pool.map(arrived, names), strict=True) if not found]


def mirror(source: Path, target: Path, last: str = "") -> None:
    """Makes the folder `target` hold what `source` does. The file named `last` arrives after the others."""
    wanted = [name for name in files_in(source) if stays_inside(name)]
    copy_many(source, target, (name for name in wanted if name != last))
    if last in wanted:
        copy(source / last, target / last)
    for name in files_in(target).keys() - wanted:
        delete(target / name)
