"""The cache of stage outputs: a folder for each key.

On a cluster or with a bucket, each node works on its own copy of an entry, and the shared folder is the entry's home.
"""

import posixpath
import time
import uuid
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from novelcap.cache.eviction import keep_while_running
from novelcap.cache.manifest import MANIFEST, Manifest, build_of
from novelcap.earlier.entries import upgrade_start
from novelcap.errors import InfrastructureError
from novelcap.storage.digests import read_digest
from novelcap.storage.files import read_json, write_json, write_text
from novelcap.storage.locks import Busy, held
from novelcap.storage.paths import node_copy
from novelcap.storage.places import Stamp, is_remote, place
from novelcap.storage.transfer import copy_many

_STARTED = "started"


@dataclass(frozen=True)
class Start:
    """When the work in an entry began, and from which builds of its inputs."""

    time: float
    inputs: dict[str, str]


@dataclass(frozen=True)
class Entry:
    """One stage's output, or its progress so far. It is complete once its manifest is there and matches its files."""

    cache: "Cache"
    stage: str
    key: str

    @property
    def name(self) -> str:
        return f"{self.stage}/{self.key}"

    @property
    def home(self) -> Path:
        return self.cache.root / self.stage / self.key

    @property
    def folder(self) -> Path:
        """Its files on this node. A complete entry is copied here the first time."""
        if self.cache.copied:
            self._copy_whole()
        return self._local

    @property
    def complete(self) -> bool:
        return self.manifest() is not None

    @property
    def damaged(self) -> bool:
        return (self.home / MANIFEST).exists() and not self.complete

    def manifest(self) -> Manifest | None:
        """None unless the entry is complete."""
        manifest = Manifest.read(self.home)
        return manifest if manifest and manifest.matches(self.home) else None

    def names(self, pattern: str = "*") -> list[str]:
        return [name for name in place(self.home).names() if fnmatchcase(name, pattern)]

    def size(self) -> int:
        return place(self.home).size()

    def lock(self, wait: bool = True) -> AbstractContextManager[Callable[[], None]]:
        """Held while computing."""
        return held(self.home.with_suffix(".lock"), wait)

    def start(self) -> Start | None:
        try:
            return Start(**upgrade_start(read_json(self.home / _STARTED)))
        except (FileNotFoundError, ValueError, TypeError):
            return None

    def begin(self, inputs: dict[str, str], discard: bool) -> None:
        """Keeps what an interrupted run left, unless told to discard it."""
        if discard:
            self._delete()
        if self.cache.copied:
            place(self._local).delete()
        self.drop([".*"])
        self._local.mkdir(parents=True, exist_ok=True)
        if not self.start():
            write_json(self.home / _STARTED, asdict(Start(time.time(), inputs)))

    def collect(self, names: Collection[str] | None = None) -> dict[str, Stamp]:
        """Makes this node's copy of the named files, or of all, agree with home. Returns what `commit` takes."""
        if not self.cache.copied:
            return {}
        self._local.mkdir(parents=True, exist_ok=True)
        at_home = self.names("[!.]*")
        for name in set(names or ()).difference(at_home):
            place(self._local / name).delete()
        copy_many(self.home, self._local, [name for name in at_home if names is None or name in names])
        return place(self._local).stamps()

    def share(self, pattern: str, last: str = "", keep: bool = True) -> None:
        """Sends this node's files home. The one named `last` arrives after the others."""
        if not self.cache.copied:
            return
        names = [path.name for path in self._local.glob(pattern)]
        copy_many(self._local, self.home, names, last)
        if not keep:
            for name in names:
                (self._local / name).unlink()

    def commit(
        self,
        label: str,
        about: Mapping[str, Any],
        collected: Mapping[str, Stamp] | None = None,
        scratch: Collection[str] = (),
        new_build: bool = False,
    ) -> None:
        """Writes the manifest, whose other fields are in `about`. Files that match a `scratch` pattern go.

        A build is named by its content, so an input that is lost and comes out the same again costs nothing after it.
        """
        stamps = place(self._local).stamps()
        files = [name for name in sorted(stamps) if not _matches(name, [".*", _STARTED, MANIFEST, *scratch])]
        sizes = {name: stamps[name].size for name in files}
        checksums = {name: read_digest(self._local / name) for name in files}
        build = uuid.uuid4().hex if new_build else build_of(checksums, about["metadata"])
        manifest = Manifest(label, build, files=sizes, checksums=checksums, **about)
        if self.cache.copied:
            copy_many(self._local, self.home, [name for name in files if stamps[name] != (collected or {}).get(name)])
            write_text(self._local / MANIFEST, manifest.stamped(self._local).as_text())
        write_text(self.home / MANIFEST, manifest.stamped(self.home).as_text())
        self.drop(scratch)

    def drop(self, patterns: Collection[str]) -> None:
        for folder in {self.home, self._local}:
            for name in place(folder).names():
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
        folder = self.cache.local / self.stage / self.key
        if self.cache.copied:
            keep_while_running(folder)
        return folder

    def _delete(self) -> None:
        self.cache.verified.clear()
        for path in (self.home / MANIFEST, self.home, self._local):
            place(path).delete()

    def _copy_whole(self) -> None:
        manifest = Manifest.read(self.home)
        if not manifest:
            self._local.mkdir(parents=True, exist_ok=True)
            return
        with held(self._local.with_suffix(".lock")):
            copied = Manifest.read(self._local)
            if copied and copied.build == manifest.build and copied.matches(self._local):
                return
            place(self._local / MANIFEST).delete()
            copy_many(self.home, self._local, manifest.files)
            if not manifest.matches(self._local):
                raise InfrastructureError(
                    f"The copy of {self.home} on this node differs from what was stored. Run the job again, "
                    f"and add --recompute {self.stage} if that does not help."
                )
            write_text(self._local / MANIFEST, manifest.stamped(self._local).as_text())


def _matches(name: str, patterns: Collection[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


@dataclass(frozen=True)
class Cache:
    """A workspace's entries, as one run of a job sees them."""

    root: Path
    recompute: frozenset[str] = frozenset()  # stages whose output from before `opened` does not count
    on_cluster: bool = False
    opened: float = field(default_factory=time.time)
    # Entries found up to date, by key. Checking one reads every manifest before it, which is slow in a bucket.
    verified: dict[str, Manifest] = field(default_factory=dict, init=False, compare=False, repr=False)
    # The Hub's commit for each model that has been asked for, so that all of the run's rows and trials get one.
    commits: dict[str, str] = field(default_factory=dict, init=False, compare=False, repr=False)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"verified": {}}

    @property
    def copied(self) -> bool:
        return self.on_cluster or is_remote(self.root)

    @property
    def local(self) -> Path:
        return node_copy(self.root) if self.copied else self.root

    @property
    def digests(self) -> Path:
        """Where the digests of the user's files are remembered, for every node that works on this workspace."""
        return self.root / ".digests"

    def entry(self, stage: str, key: str) -> Entry:
        return Entry(self, stage, key)

    def entries(self, stage: str = "") -> Iterator[Entry]:
        """Those of one stage, or all."""
        names = (posixpath.join(stage, name) for name in place(self.root / stage).stamps())
        folders = {tuple(name.split("/")[:2]) for name in names if name.count("/") >= 2}
        return (self.entry(stage, key) for stage, key in sorted(folders) if "." not in (stage[0], key[0]))

    def holding(self, parts: Collection[str]) -> Path:
        """A folder on this node that holds these STAGE/KEY entries, as far as the cache has them."""
        for part in parts:
            _ = self.entry(*part.split("/")).folder
        return self.local
