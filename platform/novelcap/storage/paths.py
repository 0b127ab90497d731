"""A place is a file or folder, on a file system or in an S3 bucket.

One in a bucket is a UPath. That has Path's methods, so it is typed as a Path, but `os` and `open` do not take it.
"""

import hashlib
import os
import posixpath
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

from novelcap.errors import UserError, redact

NODE_CACHE = "NOVELCAP_NODE_CACHE"


def is_remote(path: object) -> bool:
    return not isinstance(path, Path | str)


def resolve_path(name: str | Path) -> Path:
    """A user's folder or s3:// URL, made absolute."""
    scheme, separator, rest = str(name).partition("://")
    if not separator:
        return Path(name).expanduser().resolve()
    if scheme != "s3" or not rest.strip("/") or "@" in rest.partition("/")[0]:
        raise UserError(
            f"{redact(str(name))} is neither a folder nor s3://BUCKET/PREFIX. "
            "The endpoint and the keys come from the usual AWS_* variables."
        )
    from upath import UPath

    # Other nodes change the bucket, so a remembered listing would be wrong.
    return cast(Path, UPath(f"s3://{posixpath.normpath(rest)}", use_listings_cache=False))


def within(root: Path, name: str) -> Path:
    """`name` under `root`, unless it is absolute or a URL."""
    if "://" in name:
        return resolve_path(name)
    path = Path(name).expanduser()
    if path.is_absolute():
        return path
    if not is_remote(root):
        return root / path
    # To a bucket, `.` and `..` are names like any other.
    return resolve_path(f"{root}/{name}")


def stays_inside(name: str) -> bool:
    """Whether a stored file's name, joined to a folder, is in that folder."""
    return ".." not in name.split("/") and not name.startswith("/")


def bucket_of(path: Path) -> tuple[Any, str]:
    """A remote place's fsspec file system, and its name there."""
    remote: Any = path
    return remote.fs, remote.path


def read_bytes(path: Path) -> bytes:
    if not is_remote(path):
        return path.read_bytes()
    bucket, name = bucket_of(path)
    return bytes(bucket.cat_file(name))


def files_in(folder: Path, deep: bool = True) -> dict[str, tuple[int, int]]:
    """Each file's size and time of change, by its name relative to `folder`. A missing folder has none."""
    if is_remote(folder):
        return {
            name: (listed["size"], int(listed["LastModified"].timestamp()) * 10**9)
            for name, listed in objects_in(folder, deep).items()
        }
    return {name: size_and_time(folder / name) for name in local_names(folder, deep)}


def objects_in(folder: Path, deep: bool) -> dict[str, dict[str, Any]]:
    """What a bucket's listing says of each file, by its name relative to `folder`."""
    bucket, name = bucket_of(folder)
    prefix, listing = name.rstrip("/") + "/", []
    with suppress(FileNotFoundError):
        listing = bucket.find(prefix, detail=True).values() if deep else bucket.ls(prefix, detail=True)
    return {
        listed["name"].removeprefix(prefix): listed
        for listed in listing
        if listed["type"] == "file" and listed["name"].startswith(prefix) and not listed["name"].endswith("/")
    }


def names_in(folder: Path) -> list[str]:
    """The files directly in a folder."""
    return sorted(files_in(folder, deep=False) if is_remote(folder) else local_names(folder, deep=False))


def local_names(folder: Path, deep: bool) -> Iterator[str]:
    """The files in a folder on a disk, by their names relative to it."""
    for parent, _, names in os.walk(folder):
        prefix = "".join(f"{part}/" for part in Path(parent).relative_to(folder).parts)
        yield from (prefix + name for name in names)
        if not deep:
            return


def size_and_time(path: Path) -> tuple[int, int]:
    """Size and time of change in nanoseconds, or zeros for a missing file."""
    if is_remote(path):
        facts = path.stat() if path.exists() else None
        return (facts.st_size, int(facts.st_mtime) * 10**9) if facts else (0, 0)
    try:
        facts = path.stat()
    except OSError:
        return 0, 0
    return facts.st_size, facts.st_mtime_ns


def sizes_and_times(paths: Iterable[Path]) -> Iterator[tuple[int, int]]:
    """`size_and_time` of many files. A bucket is asked once for each folder."""
    listings: dict[Path, dict[str, tuple[int, int]]] = {}
    for path in paths:
        if not is_remote(path):
            yield size_and_time(path)
            continue
        if (folder := path.parent) not in listings:
            listings[folder] = files_in(folder, deep=False)
        yield listings[folder].get(path.name, (0, 0))


def delete(path: Path) -> None:
    """A file or a whole folder, if it is there."""
    with suppress(FileNotFoundError):
        if is_remote(path):
            bucket, name = bucket_of(path)
            for each in bucket.find(name):
                bucket.rm_file(each)
        elif path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()


def node_folder() -> Path:
    """This machine's own disk, for copies and scratch files."""
    if given := os.environ.get(NODE_CACHE):
        (folder := Path(given).expanduser()).mkdir(parents=True, exist_ok=True)
        return folder
    folder = Path(tempfile.gettempdir()) / f"novelcap-{os.getuid()}"
    folder.mkdir(mode=0o700, exist_ok=True)
    if folder.lstat().st_uid != os.getuid():
        raise UserError(f"{folder} belongs to another user. Set {NODE_CACHE} to a folder on this node's own disk.")
    return folder


def node_copy(home: Path) -> Path:
    """Where this machine keeps its copy of a shared place."""
    return node_folder() / hashlib.sha256(str(home).encode()).hexdigest()[:12]
