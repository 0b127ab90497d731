"""Copies between this node's disk and a shared place. A reader never sees half a file."""

import shutil
from pathlib import Path

from novelcap.storage.files import atomic
from novelcap.storage.paths import bucket_of, delete, files_in, is_remote, stays_inside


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


def mirror(source: Path, target: Path, last: str = "") -> None:
    """Makes the folder `target` hold what `source` does. The file named `last` arrives after the others."""
    wanted = [name for name in files_in(source) if stays_inside(name)]
    for name in sorted(wanted, key=lambda name: name == last):
        copy(source / name, target / name)
    for name in files_in(target).keys() - wanted:
        delete(target / name)
