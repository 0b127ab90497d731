"""Reports from MLflow alone, for one job or several side by side."""

import re
import tempfile
from collections.abc import Sequence
from pathlib import Path

from novelcap.config.schema import JOB_NAME
from novelcap.errors import UserError
from novelcap.reports.folder import FORMAT, RESULTS, replacing_report
from novelcap.storage.files import read_versioned, write_json
from novelcap.storage.workspace import Workspace
from novelcap.tracking.client import open_store
from novelcap.tracking.finished import finished_job


def rebuild_report(workspace: Workspace, references: Sequence[str]) -> Path:
    from novelcap.reports.render import render

    client, experiment = open_store(workspace, create=False)
    parents = [finished_job(client, experiment, reference) for reference in references]
    parents = parents or [finished_job(client, experiment, None)]
    # A report is for the user's machine, wherever the job's workspace is.
    workspace = (Workspace.at("workspace") if workspace.remote else workspace).create()
    with tempfile.TemporaryDirectory(dir=workspace.root, prefix=".report-") as scratch:
        folders = []
        for number, parent in enumerate(parents):
            (Path(scratch) / str(number)).mkdir()
            folders.append(Path(client.download_artifacts(parent.info.run_id, "report", f"{scratch}/{number}")))
        source = folders[0] if len(folders) == 1 else _merged(folders, Path(scratch) / "merged")
        results = read_versioned(source / RESULTS, FORMAT)
        if not re.fullmatch(JOB_NAME, results["job"]):
            raise UserError(f"The stored report has the job name {results['job']!r}, which cannot be a folder's.")
        with replacing_report(folder := workspace.report(results["job"]), results["identity"]) as draft:
            for path in source.iterdir():
                path.rename(draft / path.name)
            render(draft)
    return folder


def _merged(folders: list[Path], target: Path) -> Path:
    """The table rows of several jobs as one job's."""
    jobs = [read_versioned(folder / RESULTS, FORMAT) for folder in folders]
    if len({job["protocol"] == "imagenet" for job in jobs}) > 1:
        raise UserError("Jobs of the ImageNet protocol and of a held-out protocol have no table in common.")
    names = [job["job"] for job in jobs]
    rows, resampled = [], {}
    (target / "captions").mkdir(parents=True)
    for number, (job, folder) in enumerate(zip(jobs, folders, strict=True)):
        prefix = job["job"] if names.count(job["job"]) == 1 else f"{job['job']} {job['run_id'][:6]}"
        details = read_versioned(folder / "details.json", FORMAT)
        for row in job["rows"]:
            if row["in_table"]:
                captions = f"captions/{number}-{Path(row['captions']).name}"
                (folder / "captions" / Path(row["captions"]).name).rename(target / captions)
                resampled[captions] = details["resampled"][row["captions"]]
                rows.append(row | {"row": f"{prefix}: {row['name']}", "captions": captions})
    for split in ("val", "test"):
        if len({row["images"] for row in rows if row["split"] == split}) > 1:
            rows = [
                row
                | {
                    "comparable": False,
                    "departures": [*row["departures"], "the jobs were scored on different images or objects"],
                }
                for row in rows
            ]
            break
    about = {
        "job": "-vs-".join(names)[:200],
        "description": "",
        "identity": "".join(job["identity"] for job in jobs),
        "state": None,
    }
    write_json(
        target / RESULTS,
        jobs[0] | about | {"run_id": None, "sweeps": [], "counts": None, "versions": {}, "rows": rows},
        indent=1,
    )
    write_json(target / "details.json", {"format": FORMAT, "resampled": resampled, "gallery": None})
    return target
