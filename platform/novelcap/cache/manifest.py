"""manifest.json, the file that marks a cache entry as complete and says what it was made from."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from novelcap.storage.files import DamagedFile, read_versioned

FORMAT = 3
MANIFEST = "manifest.json"


@dataclass(frozen=True)
class Manifest:
    label: str
    build: str  # tells this output from any other that is stored under the same key
    inputs: dict[str, str]  # the build of each entry that it was computed from, by STAGE/KEY
    files: dict[str, int | None]  # with their sizes, which format 1 did not record
    metadata: dict[str, Any]
    seconds: float = 0.0
    places: dict[str, int] = field(default_factory=dict)  # how many shards or workers ran on each node and GPU
    novelcap: str = ""
    engine: str = ""  # what ran it, such as Ray Data or Ray Train
    workers: int = 1  # how many processes computed it
    format: int = FORMAT

    @classmethod
    def read(cls, folder: Path) -> "Manifest | None":
        """None if it is missing or damaged."""
        try:
            content = read_versioned(folder / MANIFEST, FORMAT)
            if content["format"] == 1:
                files = dict.fromkeys(content["files"])
                return cls(content["label"], content["id"], {}, files, content["facts"], format=1)
            return cls(**content)
        except (FileNotFoundError, DamagedFile, KeyError, TypeError):
            return None

    def as_text(self) -> str:
        return json.dumps(asdict(self), indent=1, allow_nan=False) + "\n"

    def matches(self, found: dict[str, tuple[int, int]]) -> bool:
        """Whether a folder with these sizes and times holds every file whole."""
        return all(name in found and size in (None, found[name][0]) for name, size in self.files.items())
