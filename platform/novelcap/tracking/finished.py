"""Finds finished jobs' runs in MLflow."""

from typing import Any

from novelcap.errors import UserError, nearest
from novelcap.tracking.client import search


def finished_jobs(client: Any, experiment: str) -> list[Any]:
    """Their parent runs, the latest to finish first."""
    parents = [run for run in search(client, experiment, {"kind": "job"}) if "novelcap.finished" in run.data.tags]
    return sorted(parents, key=lambda run: float(run.data.tags["novelcap.finished"]), reverse=True)


def finished_job(client: Any, experiment: str, reference: str | None) -> Any:
    """The latest finished parent run with this job name or run id; without either, the latest of all."""
    parents = finished_jobs(client, experiment)
    for run in parents:
        if reference in (None, run.data.tags["job"], run.info.run_id):
            return run
    hint = nearest(reference or "", {run.data.tags["job"] for run in parents}) if parents else "It has none yet."
    raise UserError(f"MLflow has no finished job{f' {reference!r}' if reference else ''}. {hint}")
