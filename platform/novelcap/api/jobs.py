"""Running jobs from Python."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from novelcap.api.results import load_results
from novelcap.api.values import plain
from novelcap.storage.workspace import Workspace, data_root

if TYPE_CHECKING:
    import pandas as pd


def run(
    job: str | Path | Mapping[str, Any],
    overrides: Mapping[str, Any] | Sequence[str] = (),
    *,
    workspace: str | Path | None = None,
    data: str | Path | None = None,
    address: str | None = None,
    smoke: bool = False,
    rows: Sequence[str] = (),
    recompute: Sequence[str] = (),
) -> "pd.DataFrame":
    """Runs a job, as `novelcap run` does, and returns `load_results` of it. Failed runs are rows with that status.

    Args:
        job: A file, a shipped job's name, or a dictionary of what a file would hold. A class stands for `module:Class`.
        overrides: Settings that replace the job's, by dotted path or as `key=value`.
        workspace: As `--workspace`, and so `data`, `address`, `smoke` and `recompute`.
        rows: The rows to run, or none for all.

    Example:
        >>> run({"extends": "demo", "name": "short"}, {"train.epochs": 2})
    """
    from novelcap.config.loader import load_job
    from novelcap.driver.job import run_job

    file = load_job(plain(job), plain(overrides), smoke=smoke, only_rows=rows)
    return load_results(run_job(file, Workspace.at(workspace), data_root(data), address, recompute).folder)
