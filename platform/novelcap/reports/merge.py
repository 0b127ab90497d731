"""The tables of several jobs as one report."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from novelcap.errors import UserError
from novelcap.evaluation import headings
from novelcap.reports.folder import DETAILS, FORMAT, RESULTS, caption_files
from novelcap.reports.tables import line_name
from novelcap.storage.files import read_versioned, write_json

_DIFFERENT_IMAGES = "the jobs were scored on different images or objects"


def merge_reports(folders: Sequence[Path], target: Path) -> Path:
    """Writes results.json, details.json and the captions into `target`. A row is named `JOB: ROW`."""
    jobs = [read_versioned(folder / RESULTS, FORMAT) for folder in folders]
    names = [job["job"] for job in jobs]
    headlines = [set(headings.headline_metrics(job, brief=True)) for job in jobs]
    protocols = ", ".join(dict.fromkeys(job["protocol"] for job in jobs))
    # An F1 over ImageNet's classes and one over held-out objects share only their name.
    if not set.intersection(*headlines) - {"f1_average"}:
        raise UserError(f"These jobs have no table in common. Their protocols are {protocols}.")

    rows, sources = [], []
    for job, folder in zip(jobs, folders, strict=True):
        prefix = job["job"] if names.count(job["job"]) == 1 else f"{job['job']} {job['run_id'][:6]}"
        stored = read_versioned(folder / DETAILS, FORMAT)["resampled"]
        for row in job["rows"]:
            if row["in_table"]:
                # Each job has a best model of its own, and none was chosen across them.
                rows.append(row | {"row": f"{prefix}: {line_name(row, job)}", "best": False})
                sources.append((folder / "captions" / Path(row["captions"]).name, stored[row["captions"]]))

    (target / "captions").mkdir(parents=True)
    resampled = {}
    for row, path, (source, values) in zip(rows, caption_files(rows), sources, strict=True):
        shutil.copyfile(source, target / path)
        row["captions"], resampled[path] = path, values
    if len({(row["split"], row["images"]) for row in rows}) > len({row["split"] for row in rows}):
        for row in rows:
            row |= {"comparable": False, "departures": [*row["departures"], _DIFFERENT_IMAGES]}

    results = {
        "format": FORMAT,
        "job": "-vs-".join(names)[:200],
        "protocol": protocols,
        "description": "",
        "selection": list(dict.fromkeys(metric for job in jobs for metric in job["selection"])),
        "custom_metrics": {name: about for job in jobs for name, about in job.get("custom_metrics", {}).items()},
        "run_id": None,
        "identity": "".join(job["identity"] for job in jobs),
        "state": None,
        "counts": None,
        "versions": {},
        "sweeps": [],
        "rows": rows,
    }
    write_json(target / RESULTS, results, indent=1)
    write_json(target / DETAILS, {"format": FORMAT, "resampled": resampled, "gallery": None})
    return target
