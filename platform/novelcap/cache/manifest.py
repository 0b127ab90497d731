"""manifest.json, the file that marks a cache entry as complete and says what it was made from."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from novelcap.cache.keys import digest
from novelcap.earlier.entries import agrees_with_build, upgrade_manifest
from novelcap.storage.digests import file_digests, read_digest
from novelcap.storage.files import DamagedFile, read_versioned
from novelcap.storage.places import Stamp, place

FORMAT = 3
MANIFEST = "manifest.json"
_MAX_PLACES = 3
_SMALL = 1 << 20  # bytes. Up to this size, a file on a disk is simply read at every check.


@dataclass(frozen=True)
class Manifest:
    label: str
    build: str  # tells this output from any other that is stored under the same key
    inputs: dict[str, str]  # the build of each entry that it was computed from, by STAGE/KEY
    files: dict[str, int]  # with their sizes
    metadata: dict[str, Any]
    seconds: float = 0.0
    places: dict[str, int] = field(default_factory=dict)  # how many shards or workers ran on each node and GPU
    novelcap: str = ""
    engine: str = ""  # what ran it, such as Ray Data or Ray Train
    workers: int = 1  # how many processes computed it, or 0 if that is not known
    checksums: dict[str, str] = field(default_factory=dict)  # each file's SHA-256
    marks: dict[str, str] = field(default_factory=dict)  # of the files' stamps, when they had those checksums
    work_seconds: float | None = None  # in its shards or its training alone, over all attempts, without Ray's start
    hardware: str = ""  # what that work ran on, such as a GPU's name
    work_images: int = 0  # how many images its shards computed in `work_seconds`
    parameters: list[int] | None = None  # of the network that it holds: those that were trained, and all
    spans: list[tuple[str, float, float]] = field(default_factory=list)  # each worker's place, start and end
    job_began: float = 0.0  # when the job that computed it was started
    format: int = FORMAT

    @classmethod
    def read(cls, folder: Path) -> "Manifest | None":
        """None if it is missing or damaged."""
        try:
            return cls(**upgrade_manifest(read_versioned(folder / MANIFEST, FORMAT), folder))
        except (FileNotFoundError, DamagedFile, KeyError, TypeError):
            return None

    @property
    def ran_on(self) -> str:
        """Such as `Ray Data on 2 workers (10.0.0.1, 1 CPU; 10.0.0.2, 1 CPU)`."""
        places = sorted(self.places)
        if not places:
            return self.engine
        listed = "; ".join(places[:_MAX_PLACES]) + ("; ..." if len(places) > _MAX_PLACES else "")
        workers = f" on {self.workers} worker{'s' * (self.workers > 1)}" if self.workers else ""
        return f"{self.engine}{workers} ({listed})"

    def as_text(self) -> str:
        return json.dumps(asdict(self), indent=1, allow_nan=False) + "\n"

    def stamped(self, folder: Path) -> "Manifest":
        """The manifest for `folder`, whose files are whole now. A check skips the large ones while untouched."""
        stamps = place(folder).stamps()
        marks = {}
        for name in self.checksums:
            if not _read_every_time(stamps[name]):
                # A power cut can leave zeros under an unchanged stamp, in a file that had not yet reached the disk.
                place(folder / name).flush()
                marks[name] = stamps[name].mark
        return replace(self, marks=marks)

    def has_sizes_of(self, stamps: Mapping[str, Stamp]) -> bool:
        return all(name in stamps and size == stamps[name].size for name, size in self.files.items())

    def matches(self, folder: Path) -> bool:
        """Whether the folder holds every file as it was written."""
        stamps = place(folder).stamps()
        if not self.has_sizes_of(stamps):
            return False
        touched = {name: stamps[name] for name in self.files if stamps[name].mark != self.marks.get(name)}
        try:
            if self.files and not self.checksums:
                return agrees_with_build(self.build, self.metadata, lambda: _checksums(folder, touched))
            return _checksums(folder, touched).items() <= self.checksums.items()
        except FileNotFoundError:
            return False


def build_of(checksums: Mapping[str, str], metadata: Mapping[str, Any]) -> str:
    """The name of an output, from its content."""
    return digest([checksums, metadata])


def _checksums(folder: Path, stamps: Mapping[str, Stamp]) -> dict[str, str]:
    checksums = {name: read_digest(folder / name) for name in stamps if _read_every_time(stamps[name])}
    others = {name: stamp for name, stamp in stamps.items() if name not in checksums}
    return checksums | (file_digests(folder, others) if others else {})


def _read_every_time(stamp: Stamp) -> bool:
    return stamp.size <= _SMALL and not stamp.is_etag
