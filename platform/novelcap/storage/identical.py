"""Finds the files that are equal byte for byte, among very many, by reading as little as it can.

Only files of one size can be equal. Of those it reads the last few bytes, and only where these agree too the whole.
A bucket's listing usually has each object's MD5, and then one object is read in all.
"""

import hashlib
import os
import posixpath
from collections.abc import Callable, Hashable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from novelcap.storage.digests import Stamp, stamps_in
from novelcap.storage.files import read_json, write_json
from novelcap.storage.paths import bucket_of, is_remote, node_folder, read_bytes, within

FORMAT = 1
_TAIL_BYTES = 1024  # the start of a file would not do, since one camera writes the same header into every photo
_WORTH_REMEMBERING = 1000  # files to open
_AT_ONCE = 16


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
    suspects = [name for group in groups for name in group]
    if not suspects:
        return []
    if _has_md5_mark(within(root, suspects[0]), stamps[suspects[0]]):
        return _divided(groups, lambda name: stamps[name].mark)
    if len(suspects) < _WORTH_REMEMBERING or not all(stamps[name].settled for name in suspects):
        return _compared(root, groups, stamps)

    question = repr([FORMAT, str(root), [(name, stamps[name].mark) for name in suspects]])
    record = node_folder() / "identical" / f"{hashlib.sha256(question.encode()).hexdigest()[:32]}.json"
    with suppress(OSError, ValueError):
        return list(read_json(record))
    groups = _compared(root, groups, stamps)
    with suppress(OSError):  # a full disk only makes the next run slower
        write_json(record, groups)
    return groups


def _stamps(root: Path, names: Iterable[str]) -> dict[str, Stamp]:
    """Of the files that are there and not empty. Each folder is listed once."""
    by_folder: dict[str, list[str]] = {}
    for name in names:
        by_folder.setdefault(posixpath.dirname(name), []).append(name)
    stamps = {}
    for folder, members in by_folder.items():
        listed = stamps_in(within(root, folder or "."), deep=False)
        for name in members:
            stamp = listed.get(posixpath.basename(name))
            if stamp and stamp.size:
                stamps[name] = stamp
    return stamps


def _divided(groups: Sequence[list[str]], key: Callable[[str], Hashable]) -> list[list[str]]:
    """Cuts each group into those of one key, and drops the files that are left alone."""
    parts: dict[tuple[int, Hashable], list[str]] = {}
    for number, group in enumerate(groups):
        for name in group:
            parts.setdefault((number, key(name)), []).append(name)
    return [part for part in parts.values() if len(part) > 1]


def _has_md5_mark(path: Path, stamp: Stamp) -> bool:
    """An ETag is the object's MD5, unless the bucket encrypts with keys of its own."""
    return is_remote(path) and hashlib.md5(read_bytes(path), usedforsecurity=False).hexdigest() == stamp.mark


def _compared(root: Path, groups: list[list[str]], stamps: dict[str, Stamp]) -> list[list[str]]:
    def digests_of_tails(group: list[str]) -> dict[str, bytes]:
        start = max(0, stamps[group[0]].size - _TAIL_BYTES)
        return {name: _digest_from(within(root, name), start) for name in group}

    def digests_of_wholes(group: list[str]) -> dict[str, bytes]:
        return {name: _digest_from(within(root, name), 0) for name in group}

    with ThreadPoolExecutor(_AT_ONCE) as pool:
        for read in (digests_of_tails, digests_of_wholes):
            digests = {name: digest for part in pool.map(read, groups) for name, digest in part.items()}
            groups = _divided(groups, digests.__getitem__)
    return groups


def _digest_from(path: Path, start: int) -> bytes:
    if is_remote(path):
        bucket, name = bucket_of(path)
        return hashlib.sha256(bucket.cat_file(name, start=start)).digest()
    try:
        with path.open("rb", buffering=0) as file:
            file.seek(start)
            return hashlib.sha256(file.read()).digest()
    except OSError:
        return os.fsencode(path)  # it equals no other, and is reported when it is read as an image
