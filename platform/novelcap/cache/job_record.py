"""jobs/NAME.json: how a job last ran in this workspace, and which cache entries each of its rows rests on.

It is written before any work, so that pruning spares the progress of a job that was interrupted, and by row, so that
running one row forgets nothing of the others.
"""

import time
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from novelcap.storage.files import DamagedFile, read_versioned, write_json
from novelcap.storage.places import place
from novelcap.storage.workspace import Workspace

FORMAT = 1


@dataclass(frozen=True)
class FinishedRow:
    stages: list[str]  # keys
    # Its trained winner, if it has one.
    score: float | None = None
    scored_by: str = ""  # equal for rows whose scores can be compared
    card: dict[str, Any] | None = None


@dataclass
class JobRecord:
    """Only the process that holds the job's lock writes it."""

    job: str
    status: str = "running"  # then finished, failed or stopped
    started: float = field(default_factory=time.time)
    ended: float | None = None
    rows: dict[str, FinishedRow] = field(default_factory=dict)
    unfinished: dict[str, list[str]] = field(default_factory=dict)  # by row, the keys that a run has set out to compute
    rows_known: bool = True  # False while the job has a saved model from rows that are not in `rows`

    @staticmethod
    def path(workspace: Workspace, job: str) -> Path:
        return workspace.root / "jobs" / f"{job}.json"

    @staticmethod
    def names(workspace: Workspace) -> list[str]:
        files = place(workspace.root / "jobs").names()
        return [name.removesuffix(".json") for name in files if not name.startswith(".")]

    @classmethod
    def read(cls, workspace: Workspace, job: str) -> "JobRecord | None":
        path = cls.path(workspace, job)
        try:
            content = read_versioned(path, FORMAT)
            del content["format"]
            content["rows"] = {name: FinishedRow(**row) for name, row in content["rows"].items()}
            return cls(**content)
        except FileNotFoundError:
            return None
        except (DamagedFile, KeyError, TypeError):
            raise DamagedFile(f"{path} is damaged. Running {job} again mends it.") from None

    def write(self, workspace: Workspace) -> None:
        write_json(self.path(workspace, self.job), {"format": FORMAT} | asdict(self))

    @property
    def keys(self) -> set[str]:
        finished = {key for row in self.rows.values() for key in row.stages}
        return finished.union(*self.unfinished.values())

    def will_compute(self, row: str, keys: Iterable[str]) -> None:
        self.unfinished[row] = list(dict.fromkeys([*self.unfinished.get(row, []), *keys]))

    def finish_rows(self, rows: Mapping[str, FinishedRow], partial: bool) -> None:
        """A run of the whole job replaces all that earlier runs recorded, and a `partial` one only its own rows."""
        if partial:
            self.rows |= rows
            self.unfinished = {name: keys for name, keys in self.unfinished.items() if name not in rows}
        else:
            self.rows, self.unfinished, self.rows_known = dict(rows), {}, True
