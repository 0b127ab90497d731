"""The cache of stage outputs: a folder for each key, which counts once its manifest is there.

On a cluster or a bucket, each node works on its own copy of an entry, and the shared one is the entry's home.
"""

import time
import uuid
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from novelcap.storage.files import read_versioned, write_json, write_text
from novelcap.storage.locks import Busy, held
from novelcap.storage.paths import delete, files_in, is_remote, names_in, node_copy, read_bytes, stays_inside
from novelcap.storage.transfer import copy

FORMAT = 1
MANIFEST = "manifest.json"
_STARTED = "started"


@dataclass(frozen=True)
class Entry:
    store: "Cache"
    stage: str
    key: str

    @property
    def home(self) -> Path:
        return self.store.root / self.stage / self.key

    @property
    def folder(self) -> Path:
        """Its files on this node. A complete entry is copied here the first time."""
        if self.store.copied:
            self._copy_whole()
        return self._local

    @property
    def complete(self) -> bool:
        return (self.home / MANIFEST).exists()

    def manifest(self) -> dict[str, Any]:
        return read_versioned(self.home / MANIFEST, FORMAT)

    def names(self, pattern: str = "*") -> list[str]:
        return [name for name in names_in(self.home) if fnmatchcase(name, pattern)]

    def size(self) -> int:
        return sum(size for size, _ in files_in(self.home).values())

    def lock(self, wait: bool = True) -> AbstractContextManager[Callable[[], None]]:
        """Held while computing."""
        return held(self.home.with_suffix(".lock"), wait)

    @property
    def started(self) -> float:
        try:
            return float(read_bytes(self.home / _STARTED))
        except FileNotFoundError:
            return 0.0

    def begin(self, discard: bool) -> None:
        """Keeps what an interrupted run left, unless told to discard it."""
        if discard:
            self._delete()
        if self.store.copied:
            delete(self._local)
        self.drop([".*"])
        self._local.mkdir(parents=True, exist_ok=True)
        if not self.started:
            write_text(self.home / _STARTED, repr(time.time()))

    def collect(self, names: Collection[str] | None = None) -> dict[str, tuple[int, int]]:
        """Makes this node's copy of the named files, or of all, agree with home. Returns what `commit` takes."""
        if not self.store.copied:
            return {}
        self._local.mkdir(parents=True, exist_ok=True)
        for name in self.names("[!.]*") if names is None else names:
            try:
                copy(self.home / name, self._local / name)
            except FileNotFoundError:
                delete(self._local / name)
        return files_in(self._local)

    def share(self, pattern: str, last: str = "", keep: bool = True) -> None:
        """Sends this node's files home."""
        if self.store.copied:
            for path in sorted(self._local.glob(pattern), key=lambda path: path.name == last):
                copy(path, self.home / path.name)
                if not keep:
                    path.unlink()

    def commit(
        self, content: dict[str, Any], collected: Mapping[str, Any] | None = None, scratch: Collection[str] = ()
    ) -> None:
        """Files that match a `scratch` pattern served only to resume, and go."""
        files = {name: facts for name, facts in files_in(self._local).items() if not _matches(name, [".*", *scratch])}
        about = {"format": FORMAT, "stage": self.stage, "key": self.key, "id": uuid.uuid4().hex, "files": sorted(files)}
        if self.store.copied:
            for name, facts in files.items():
                if facts != (collected or {}).get(name):
                    copy(self._local / name, self.home / name)
            write_json(self._local / MANIFEST, about | content, indent=1)
        write_json(self.home / MANIFEST, about | content, indent=1)
        self.drop(scratch)

    def drop(self, patterns: Collection[str]) -> None:
        for folder in {self.home, self._local}:
            for name in names_in(folder):
                if _matches(name, patterns):
                    (folder / name).unlink(missing_ok=True)

    def remove(self) -> bool:
        """False if a running job is computing it."""
        try:
            with self.lock(wait=False):
                self._delete()
        except Busy:
            return False
        return True

    @property
    def _local(self) -> Path:
        return self.store.local / self.stage / self.key

    def _delete(self) -> None:
        for path in (self.home / MANIFEST, self.home, self._local):
            delete(path)

    def _copy_whole(self) -> None:
        try:
            manifest = read_bytes(self.home / MANIFEST)
        except FileNotFoundError:
            self._local.mkdir(parents=True, exist_ok=True)
            return
        with held(self._local.with_suffix(".lock")):
            with suppress(FileNotFoundError):
                if (self._local / MANIFEST).read_bytes() == manifest:
                    return
            delete(self._local / MANIFEST)
            for name in self.manifest()["files"]:
                if stays_inside(name):
                    copy(self.home / name, self._local / name)
            write_text(self._local / MANIFEST, manifest.decode())


def _matches(name: str, patterns: Collection[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


@dataclass(frozen=True)
class Cache:
    root: Path
    recompute: frozenset[str] = frozenset()  # stages whose output from before `opened` does not count
    on_cluster: bool = False
    opened: float = field(default_factory=time.time)

    @property
    def copied(self) -> bool:
        return self.on_cluster or is_remote(self.root)

    @property
    def local(self) -> Path:
        return node_copy(self.root) if self.copied else self.root

    def entry(self, stage: str, key: str) -> Entry:
        return Entry(self, stage, key)

    def entries(self) -> Iterator[Entry]:
        folders = {tuple(parts[:2]) for name in files_in(self.root) if len(parts := name.split("/")) > 2}
        return (self.entry(stage, key) for stage, key in sorted(folders) if "." not in (stage[0], key[0]))

    def holding(self, parts: Collection[str]) -> Path:
        """A folder on this node that holds these STAGE/KEY entries, as far as the cache has them."""
        for part in parts:
            _ = self.entry(*part.split("/")).folder
        return self.local
