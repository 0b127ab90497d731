"""Finds a job's report, and makes it again from MLflow alone, for one job or several side by side."""

import re
import tempfile
from collections.abc import Sequence
from pathlib import Path

from novelcap.config.schema import JOB_NAME
from novelcap.errors import UserError
from novelcap.reports.folder import (
    RESULTS,
    open_results,
    replacing_report,
    stored_details,
    stored_results,
    write_results,
)
from novelcap.storage.workspace import Workspace


def find_report(reference: str | Path, workspace: Workspace) -> Path:
    """The results.json of a job's name, a report folder or that file. A job's damaged report is written again."""
    for path in (Path(reference), Path(reference) / RESULTS):
        if path.is_file() and path.suffix == ".json":
            return path
    folder = workspace.root / "reports" / str(reference)
    if not (folder / RESULTS).is_file():
        raise UserError(f"There are no results for '{reference}': looked for {folder / RESULTS}.")
    if not stored_results(folder) or not stored_details(folder):
        folder = rebuild_report(workspace, [str(reference)])
    return folder / RESULTS


def rebuild_report(workspace: Workspace, references: Sequence[str]) -> Path:
    """`references` are job names or run ids. Without any, it takes the latest job."""
    from novelcap.reports.merge import merged
    from novelcap.reports.render import render
    from novelcap.tracking.client import open_store
    from novelcap.tracking.finished import finished_job

    client, experiment = open_store(workspace, create=False)
    wanted: Sequence[str | None] = references or [None]
    run_ids = dict.fromkeys(finished_job(client, experiment, reference).info.run_id for reference in wanted)
    # A report is for the user's machine, wherever the job's workspace is.
    workspace = (Workspace.at("workspace") if workspace.remote else workspace).create()
    with tempfile.TemporaryDirectory(dir=workspace.root, prefix=".report-") as scratch:
        folders = []
        for run_id in run_ids:
            (Path(scratch) / run_id).mkdir()
            folders.append(Path(client.download_artifacts(run_id, "report", f"{scratch}/{run_id}")))
        jobs = [open_results(folder / RESULTS) for folder in folders]
        results = jobs[0] if len(jobs) == 1 else merged(jobs)
        if not re.fullmatch(JOB_NAME, results.job):
            raise UserError(f"The stored report has the job name {results.job!r}, which cannot be a folder's.")
        with replacing_report(workspace.report(results.job), results.identity) as draft:
            if len(jobs) == 1:
                for path in folders[0].iterdir():
                    path.rename(draft / path.name)
            else:
                write_results(draft, results, gallery=None)
            render(draft)
    return workspace.report(results.job)
