"""The tables of several jobs as one."""

from collections.abc import Sequence
from dataclasses import replace

from novelcap.errors import UserError
from novelcap.evaluation.job_results import JobResults
from novelcap.reports.results_file import with_caption_files
from novelcap.reports.tables import row_name

_DIFFERENT_IMAGES = "the jobs were scored on different images or objects"


def merged(jobs: Sequence[JobResults]) -> JobResults:
    """A row is named `JOB: ROW`."""
    names = [job.job for job in jobs]
    protocols = ", ".join(dict.fromkeys(job.protocol for job in jobs))
    # An F1 over ImageNet's classes and one over held-out objects share only their name.
    if not set.intersection(*(set(job.headline()) for job in jobs)) - {"f1_average"}:
        raise UserError(f"These jobs have no table in common. Their protocols are {protocols}.")
    images = {(split, scores.images) for job in jobs for run in job.table_runs for split, scores in run.splits.items()}
    departures = [_DIFFERENT_IMAGES] if len(images) > len({split for split, _ in images}) else []

    runs = []
    for job in jobs:
        prefix = job.job if names.count(job.job) == 1 else f"{job.job} {str(job.run_id)[:6]}"
        for run in job.table_runs:
            splits = {
                split: replace(scores, departures=scores.departures + departures)
                for split, scores in run.splits.items()
            }
            # Each job has a best model of its own, and none was chosen across them.
            runs.append(replace(run, row=f"{prefix}: {row_name(run, job)}", best=False, splits=splits))
    return JobResults(
        job="-vs-".join(names)[:200],
        protocol=protocols,
        runs=with_caption_files(runs),
        selection=list(dict.fromkeys(metric for job in jobs for metric in job.selection)),
        custom_metrics={name: about for job in jobs for name, about in job.custom_metrics.items()},
        identity="".join(job.identity for job in jobs),
    )
