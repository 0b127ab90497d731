"""One interface to files and folders, whether they are on a disk or in an S3 bucket.

`place(path)` gives what a path's own methods lack, or do slowly or unsafely in a bucket. Apart from locks, this is the
only module that knows how the two differ. A path in a bucket is a UPath. That has Path's methods, so it is typed as a
Path, but `os` and `open` do not take it.
"""

import os
import shutil
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from novelcap.storage.text_files import is_system_file


@dataclass(frozen=True)
class Stamp:
    """What can be known of a file without reading it.

    Size and time of modification do not show a change, since unzip, rsync and `cp -p` set that time. So the mark has
    what no program can set: a file's inode and time of last change (ctime), or the ETag of an object in a bucket.
    """

    size: int
    mark: str
    modified_ns: int = 0
    ctime: float = 0.0  # 0 in a bucket
    is_etag: bool = False


MISSING = Stamp(0, "")


@dataclass(frozen=True)
class Place:
    """A file or a folder on a disk. A missing folder has no files, and a file's name is relative to the folder."""

    path: Path

    def read(self, start: int = 0) -> bytes:
        """The file's bytes from `start` on."""
        with self.path.open("rb", buffering=0) as file:
            if start:
                file.seek(start)
            return file.read()

    def write(self, content: bytes) -> None:
        """Replaces the file. A reader never sees half of it."""
        with atomic(self.path) as scratch:
            scratch.write_bytes(content)

    def copy_from(self, source: Path) -> None:
        """Replaces the file with a copy, as safely as `write`. One of the two must be on a disk."""
        with atomic(self.path) as scratch:
            place(source)._save_as(scratch)

    def delete(self) -> None:
        """Deletes the file or the whole folder, if it is there."""
        with suppress(FileNotFoundError):
            if self.path.is_dir():
                shutil.rmtree(self.path)
            else:
                self.path.unlink()

    def stamp(self) -> Stamp:
        status = self.path.stat()
        mark = f"{status.st_ino}-{status.st_size}-{status.st_mtime_ns}-{status.st_ctime_ns}"
        return Stamp(status.st_size, mark, status.st_mtime_ns, status.st_ctime)

    def stamps(self, deep: bool = True) -> dict[str, Stamp]:
        """The stamp of each of the folder's files. With `deep`, those in its subfolders count too."""
        stamps = {}
        for name in self._walk() if deep else self.names():
            with suppress(FileNotFoundError):  # deleted since it was listed
                stamps[name] = Place(self.path / name).stamp()
        return stamps

    def size(self) -> int:
        """The bytes in the folder's files, at any depth."""
        return sum(stamp.size for stamp in self.stamps().values())

    def lookup(self) -> Callable[[str], Stamp | None]:
        """A quick way to the stamps of many of the files directly in the folder, by name."""

        def stamp_if_there(name: str) -> Stamp | None:
            with suppress(OSError):
                return Place(self.path / name).stamp()
            return None

        return stamp_if_there

    def names(self) -> list[str]:
        """The files directly in the folder, sorted."""
        _, _, names = next(os.walk(self.path), (None, [], []))
        return sorted(names)

    def subfolders(self) -> list[str]:
        """Those that a file manager would show, sorted."""
        _, folders, _ = next(os.walk(self.path), (None, [], []))
        return sorted(name for name in folders if not is_system_file(name))

    def visible_files(self) -> Iterator[str]:
        """The files at any depth that a file manager would show."""
        return self._walk(as_shown=True)

    def free_bytes(self) -> int | None:
        """The room that is left where the folder is, or would be made. None if there is no limit."""
        existing = next(folder for folder in (self.path, *self.path.parents) if folder.exists())
        return shutil.disk_usage(existing).free

    def flush(self) -> None:
        """Waits until a power cut cannot harm the file."""
        with self.path.open("rb") as file:
            os.fsync(file.fileno())

    def _save_as(self, target: Path) -> None:
        shutil.copyfile(self.path, target)

    def _walk(self, as_shown: bool = False) -> Iterator[str]:
        for parent, folders, names in os.walk(self.path, followlinks=as_shown):
            if as_shown:
                folders[:] = [name for name in folders if not is_system_file(name)]
                names = [name for name in names if not is_system_file(name)]
            prefix = "".join(f"{part}/" for part in Path(parent).relative_to(self.path).parts)
            yield from (prefix + name for name in names)


class InBucket(Place):
    """The same for an object or a prefix in a bucket."""

    @property
    def client(self) -> Any:
        """The bucket's fsspec file system."""
        return self.path.fs  # type: ignore[attr-defined]

    @property
    def key(self) -> str:
        """BUCKET/NAME."""
        return str(self.path.path)  # type: ignore[attr-defined]

    def read(self, start: int = 0) -> bytes:
        return bytes(self.client.cat_file(self.key, start=start or None))

    def write(self, content: bytes) -> None:
        self.client.pipe_file(self.key, content)

    def copy_from(self, source: Path) -> None:
        self.client.put_file(str(source), self.key)

    def delete(self) -> None:
        with suppress(FileNotFoundError):
            for key in self.client.find(self.key):
                self.client.rm_file(key)

    def stamp(self) -> Stamp:
        return _object_stamp(self.client.info(self.key))

    def stamps(self, deep: bool = True) -> dict[str, Stamp]:
        prefix = self.key.rstrip("/") + "/"
        try:
            listing = self.client.find(prefix, detail=True).values() if deep else self.client.ls(prefix, detail=True)
        except FileNotFoundError:
            return {}
        return {
            listed["name"].removeprefix(prefix): _object_stamp(listed)
            for listed in listing
            if listed["type"] == "file" and listed["name"].startswith(prefix) and not listed["name"].endswith("/")
        }

    def lookup(self) -> Callable[[str], Stamp | None]:
        return self.stamps(deep=False).get

    def names(self) -> list[str]:
        return sorted(self.stamps(deep=False))

    def subfolders(self) -> list[str]:
        entries = self.path.iterdir() if self.path.is_dir() else []
        return sorted(entry.name for entry in entries if entry.is_dir() and not is_system_file(entry.name))

    def visible_files(self) -> Iterator[str]:
        return (name for name in self.stamps() if not any(map(is_system_file, name.split("/"))))

    def free_bytes(self) -> None:
        return None

    def flush(self) -> None:
        """An object is safe once it is written."""

    def _save_as(self, target: Path) -> None:
        self.client.get_file(self.key, str(target))


def is_remote(path: object) -> bool:
    """Whether it is in a bucket. Ask only where a disk is needed; `place` serves for the rest."""
    return not isinstance(path, Path | str)


def place(path: Path) -> Place:
    """The file or folder at `path`, as `resolve_path` or `within` gives it.

    Example:
        place(workspace.root / "jobs").names() == ["pets.json"]
    """
    return InBucket(path) if is_remote(path) else Place(path)


def stamps_of(paths: Iterable[Path]) -> list[Stamp]:
    """The stamp of each of many files, or `MISSING`. A bucket is asked once for each folder."""
    lookups = cache(lambda folder: place(folder).lookup())
    return [lookups(path.parent)(path.name) or MISSING for path in paths]


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yields a scratch path that replaces `path`, on a disk, once the block ends without error."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{uuid.uuid4().hex[:8]}.{path.name}")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def _object_stamp(listed: dict[str, Any]) -> Stamp:
    modified_ns = int(listed["LastModified"].timestamp()) * 10**9
    return Stamp(listed["size"], listed["ETag"].strip('"'), modified_ns, is_etag=True)
