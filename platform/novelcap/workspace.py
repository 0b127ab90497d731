"""The folder that holds all of novelcap's output."""

import os
import uuid
from dataclasses import dataclass
from pathlib import Path

from filelock import BaseFileLock, FileLock

from novelcap.errors import UserError
from novelcap.files import read_versioned, write_json

FORMAT = 1


def _folder(given: str | Path | None, variable: str, default: str) -> Path:
    name = str(given or os.environ.get(variable) or default)
    if "://" in name:
        raise UserError(
            f"{variable} and its option take a folder, not a URL. On a cluster, use a folder that all nodes share."
        )
    return Path(name).expanduser().resolve()


def data_root(given: str | Path | None = None) -> Path:
    return _folder(given, "NOVELCAP_DATA", "data")


@dataclass(frozen=True)
class Workspace:
    root: Path

    @classmethod
    def at(cls, given: str | Path | None = None) -> "Workspace":
        workspace = cls(_folder(given, "NOVELCAP_WORKSPACE", "workspace"))
        if workspace._marker.exists():
            read_versioned(workspace._marker, FORMAT)
        return workspace

    def create(self) -> "Workspace":
        try:
            with self.lock("workspace"):
                if not self._marker.exists():
                    write_json(self._marker, {"format": FORMAT, "id": uuid.uuid4().hex})
        except OSError as error:
            raise UserError(
                f"Cannot write to the workspace {self.root}: {error.strerror}. Choose another with --workspace."
            ) from error
        return self

    @property
    def id(self) -> str:
        return str(read_versioned(self._marker, FORMAT)["id"])

    @property
    def cache(self) -> Path:
        return self.root / "cache"

    def report(self, job: str) -> Path:
        return self.root / "reports" / job

    def model(self, job: str) -> Path:
        return self.root / "models" / job

    def log(self, name: str) -> Path:
        return self.root / "logs" / f"{name}.log"

    def database(self, name: str) -> str:
        # In a URL these two would end the path or start an escape.
        return "sqlite:///" + str(self.root / f"{name}.db").replace("%", "%25").replace("?", "%3F")

    def lock(self, name: str) -> BaseFileLock:
        (self.root / "locks").mkdir(parents=True, exist_ok=True)
        return FileLock(self.root / "locks" / f"{name}.lock")

    @property
    def _marker(self) -> Path:
        return self.root / "workspace.json"
