"""The folder or bucket that holds all of novelcap's output."""

import os
import uuid
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from novelcap.errors import UserError, cause_of
from novelcap.storage import transfer
from novelcap.storage.files import read_versioned, write_json
from novelcap.storage.locks import held, refuse_unlockable
from novelcap.storage.paths import node_copy, resolve_path
from novelcap.storage.places import is_remote

FORMAT = 1
_S3_MEND = "Check the bucket, AWS_ENDPOINT_URL and the AWS keys."


def _reachable(path: Path) -> bool:
    """Whether it exists. A bucket that cannot be asked is the user's to mend."""
    try:
        return path.exists()
    except Exception as error:
        mend = f" {_S3_MEND}" if is_remote(path) else ""
        raise UserError(f"Cannot reach {path}: {cause_of(error)}.{mend}") from None


def data_root(given: str | Path | None = None) -> Path:
    root = resolve_path(given or os.environ.get("NOVELCAP_DATA") or "data")
    _reachable(root)
    return root


@dataclass(frozen=True)
class Workspace:
    """Says where each kind of output goes. `root` is a folder or a prefix in an S3 bucket."""

    root: Path

    @classmethod
    def at(cls, given: str | Path | None = None) -> "Workspace":
        workspace = cls(resolve_path(given or os.environ.get("NOVELCAP_WORKSPACE") or "workspace"))
        if _reachable(workspace._marker):
            read_versioned(workspace._marker, FORMAT)
        return workspace

    def create(self) -> "Workspace":
        try:
            with self.lock("workspace"):
                if not self._marker.exists():
                    if self.remote:
                        refuse_unlockable(self.root / "locks" / f"probe-{uuid.uuid4().hex}")
                    write_json(self._marker, {"format": FORMAT, "id": uuid.uuid4().hex})
        except OSError as error:
            mend = _S3_MEND if self.remote else "Choose another with --workspace."
            raise UserError(f"Cannot write to the workspace {self.root}: {error.strerror or error}. {mend}") from error
        return self

    @property
    def id(self) -> str:
        return str(read_versioned(self._marker, FORMAT)["id"])

    @property
    def remote(self) -> bool:
        return is_remote(self.root)

    @property
    def cache(self) -> Path:
        return self.root / "cache"

    @property
    def local(self) -> Path:
        """Where reports, models, logs and studies are worked on. For a bucket, `fetch` and `keep` move them."""
        if not self.remote:
            return self.root
        folder = node_copy(self.root)
        folder.mkdir(exist_ok=True)
        return folder

    def stored(self, path: Path) -> Path:
        """Where something under `local` is kept for good."""
        return self.root / path.relative_to(self.local).as_posix()

    def fetch(self, folder: Path) -> Path:
        if self.remote:
            transfer.mirror(self.stored(folder), folder)
        return folder

    def keep(self, path: Path, last: str = "") -> None:
        """A file, or a folder in which the file named `last` marks the rest as whole."""
        if self.remote and path.is_dir():
            transfer.mirror(path, self.stored(path), last)
        elif self.remote:
            transfer.copy(path, self.stored(path))

    def report(self, job: str) -> Path:
        return self.local / "reports" / job

    def model(self, job: str) -> Path:
        return self.local / "models" / job

    def log(self, name: str) -> Path:
        return self.local / "logs" / f"{name}.log"

    def transcript(self, job: str) -> Path:
        """What the job's latest run showed in the terminal."""
        return self.local / "logs" / f"{job}.out"

    def database(self, name: str) -> str:
        # In a URL these two would end the path or start an escape.
        return "sqlite:///" + str(self.local / f"{name}.db").replace("%", "%25").replace("?", "%3F")

    def lock(self, name: str, wait: bool = True) -> AbstractContextManager[Callable[[], None]]:
        return held(self.root / "locks" / f"{name}.lock", wait)

    def job_lock(self, job: str, wait: bool = True) -> AbstractContextManager[Callable[[], None]]:
        """Held while the job runs."""
        return self.lock(f"job-{job}", wait)

    @property
    def _marker(self) -> Path:
        return self.root / "workspace.json"
