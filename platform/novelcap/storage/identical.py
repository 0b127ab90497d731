"""Finds the files that are equal byte for byte, among very many, by reading as little as it can.

Only files of one size can be equal. Of those it reads the last few bytes, and only where these agree too the whole.
A bucket's listing usually has each object's MD5, and then one object is read in all.
"""

import hashlib
import posixpath
import sys
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from novelcap.storage.digests import remembered_digests
from novelcap.storage.paths import node_folder, within
from novelcap.storage.places import Stamp, is_remote, place

_TAIL_BYTES = 1024  # the start of a file would not do, since one camera writes the same header into every photo


def identical_files(root: Path, names: Iterable[str]) -> list[list[str]]:
    """The groups of two or more equal files, each sorted. Missing, empty and unreadable files are in none.

    Args:
        root: A folder, on a disk or in a bucket.
        names: Paths under `root`, absolute paths or URLs.

    Example:
        identical_files(Path("pets"), ["a.jpg", "b.jpg", "copy of a.jpg"]) == [["a.jpg", "copy of a.jpg"]]
    """
    stamps = _stamps(root, names)
    groups = _divided([sorted(stamps)], lambda name: stamps[name].size)
    if groups and _has_md5_mark(within(root, groups[0][0]), stamps[groups[0][0]]):
        return _divided(groups, lambda name: stamps[name].mark)
    for length in (_TAIL_BYTES, sys.maxsize):
        digests = _digests_of_tails(root, {name: stamps[name] for group in groups for name in group}, length)
        groups = _divided(groups, digests.__getitem__)
    return groups


def _stamps(root: Path, names: Iterable[str]) -> dict[str, Stamp]:
    """Of the files that are there and not empty."""
    lookups = cache(lambda folder: place(within(root, folder or ".")).lookup())
    stamps = {name: lookups(posixpath.dirname(name))(posixpath.basename(name)) for name in names}
    return {name: stamp for name, stamp in stamps.items() if stamp and stamp.size}


def _divided(groups: Sequence[list[str]], key: Callable[[str], Hashable]) -> list[list[str]]:
    """Cuts each group into those of one key, and drops the files that are left alone."""
    parts: dict[tuple[int, Hashable], list[str]] = {}
    for number, group in enumerate(groups):
        for name in group:
            parts.setdefault((number, key(name)), []).append(name)
    return [part for part in parts.values() if len(part) > 1]


def _has_md5_mark(path: Path, stamp: Stamp) -> bool:
    """An ETag is the object's MD5, unless the bucket encrypts with keys of its own."""
    return stamp.is_etag and hashlib.md5(place(path).read(), usedforsecurity=False).hexdigest() == stamp.mark


def _digests_of_tails(root: Path, stamps: dict[str, Stamp], length: int) -> dict[str, str]:
    """Of each file's last `length` bytes. An unreadable file gets its name, which equals no other's digest."""

    def read(name: str) -> str:
        return _digest_from(within(root, name), max(0, stamps[name].size - length))

    tails = {name: replace(stamp, size=min(stamp.size, length)) for name, stamp in stamps.items()}
    digests = remembered_digests(root, tails, read, node_folder() / f"tails-{length}")
    return {name: digest or name for name, digest in digests.items()}


def _digest_from(path: Path, start: int) -> str:
    try:
        return hashlib.sha256(place(path).read(start)).hexdigest()
    except OSError:
        if is_remote(path):
            raise  # a bucket that fails now may answer later, when the copies would go unnoticed
        return ""  # it is reported when it is read as an image
