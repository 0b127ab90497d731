"""Finds a finished job's run in MLflow."""

from typing import Any

from novelcap.errors import UserError, nearest
from novelcap.tracking.client import search


def finished_job(client: Any, experiment: str, reference: str | None) -> Any:
    """The latest finished parent run with this job name or run id; without either, the latest of all."""
    parents = [run for run in search(client, experiment, {"kind": "job"}) if "novelcap.finished" in run.data.tags]
    matching = [run for run in parents if reference in (None, run.data.tags["job"], run.info.run_id)]
    if not matching:
        hint = nearest(reference or "", {run.data.tags["job"] for run in parents}) if parents else "It has none yet."
        raise UserError(f"MLflow has no finished job{f' {reference!r}' if reference else ''}. {hint}")
    return max(matching, key=lambda run: float(run.data.tags["novelcap.finished"]))
