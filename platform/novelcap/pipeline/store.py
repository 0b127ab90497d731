"""The cache of stage outputs: a folder for each key, which counts once its manifest is there."""

import shutil
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from filelock import BaseFileLock, FileLock, Timeout

from novelcap.files import read_versioned, write_json, write_text

FORMAT = 1
MANIFEST = "manifest.json"
_STARTED = "started"


@dataclass(frozen=True)
class Entry:
    stage: str
    key: str
    folder: Path

    @property
    def complete(self) -> bool:
        return (self.folder / MANIFEST).exists()

    def manifest(self) -> dict[str, Any]:
        return read_versioned(self.folder / MANIFEST, FORMAT)

    def size(self) -> int:
        return sum(path.stat().st_size for path in self.folder.rglob("*") if path.is_file())

    def lock(self) -> BaseFileLock:
        """Held while computing. The system frees it when its holder dies."""
        self.folder.parent.mkdir(parents=True, exist_ok=True)
        return FileLock(self.folder.with_suffix(".lock"), thread_local=False)

    def started_before(self, moment: float) -> bool:
        try:
            return float((self.folder / _STARTED).read_text()) < moment
        except FileNotFoundError:
            return True

    def begin(self, discard: bool) -> None:
        """Keeps what an interrupted run left, unless told to discard it."""
        if discard:
            self._delete()
        for scratch in self.folder.glob(".*"):
            scratch.unlink()
        if not (self.folder / _STARTED).exists():
            write_text(self.folder / _STARTED, repr(time.time()))

    def commit(self, content: dict[str, Any]) -> None:
        write_json(self.folder / MANIFEST, {"format": FORMAT, "stage": self.stage, "key": self.key} | content, indent=1)

    def remove(self) -> bool:
        """False if a running job is computing it."""
        try:
            with self.lock().acquire(blocking=False):
                self._delete()
        except Timeout:
            return False
        return True

    def _delete(self) -> None:
        (self.folder / MANIFEST).unlink(missing_ok=True)
        if self.folder.exists():
            shutil.rmtree(self.folder)


@dataclass(frozen=True)
class Store:
    root: Path
    recompute: frozenset[str] = frozenset()  # stages whose output from before `opened` does not count
    opened: float = field(default_factory=time.time)

    def entry(self, stage: str, key: str) -> Entry:
        return Entry(stage, key, self.root / stage / key)

    def entries(self) -> Iterator[Entry]:
        return (
            self.entry(folder.parent.name, folder.name)
            for folder in sorted(self.root.glob("[!.]*/[!.]*"))
            if folder.is_dir()
        )
