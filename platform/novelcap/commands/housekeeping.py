"""The jobs that a workspace holds: how each stands, and how to prune their cache or remove one."""

from contextlib import suppress
from dataclasses import dataclass

from novelcap.cache.job_record import JobRecord
from novelcap.cache.prune import delete_entries, no_job_running
from novelcap.errors import UserError, nearest
from novelcap.evaluation.job_results import JobResults
from novelcap.reports.folder import RESULTS, stored_results
from novelcap.storage.files import DamagedFile
from novelcap.storage.locks import Busy
from novelcap.storage.places import place, stamps_of
from novelcap.storage.workspace import Workspace


@dataclass(frozen=True)
class StoredJob:
    name: str
    status: str  # running, finished, failed, stopped, killed or damaged
    started: float
    results: JobResults | None  # of its latest report
    keys: set[str]  # of the cache entries that it rests on


def stored_jobs(workspace: Workspace) -> list[StoredJob]:
    """Oldest first. A job of the first release has only its report."""
    reported = {path.parent.name for path in workspace.root.glob(f"reports/[!.]*/{RESULTS}")}
    jobs = [_stored_job(workspace, name) for name in reported.union(JobRecord.names(workspace))]
    return sorted(jobs, key=lambda job: job.started)


def find_job(workspace: Workspace, name: str | None) -> StoredJob:
    """Without a name, the latest."""
    jobs = {job.name: job for job in stored_jobs(workspace)}
    if not jobs:
        raise UserError(f"No job has run in the workspace {workspace.root}. Check --workspace, or give --address.")
    if name and name not in jobs:
        raise UserError(f"The workspace has no job '{name}'. {nearest(name, jobs)}")
    return jobs[name or next(reversed(jobs))]


def is_running(workspace: Workspace, name: str) -> bool:
    try:
        with workspace.job_lock(name, wait=False):
            return False
    except Busy:
        return True


def prune_cache(workspace: Workspace, everything: bool, dry_run: bool) -> list[int]:
    """The sizes of the entries that go."""
    with no_job_running(workspace):
        kept = set() if everything else _keys_of(stored_jobs(workspace))
        return delete_entries(workspace, lambda entry: entry.key not in kept, dry_run)


def own_entries(workspace: Workspace, job: StoredJob, dry_run: bool) -> list[int]:
    """Deletes the cache entries that no other job rests on, and returns their sizes."""
    own = job.keys - _keys_of([other for other in stored_jobs(workspace) if other.name != job.name])
    return delete_entries(workspace, lambda entry: entry.key in own, dry_run)


def remove_job(workspace: Workspace, job: StoredJob) -> list[int]:
    """The sizes of the cache entries that go with it. Its record goes last, so a failed removal can be repeated."""
    from novelcap.sweeps.storage import delete_studies
    from novelcap.tracking.tracker import delete_runs

    with no_job_running(workspace):
        delete_runs(workspace, job.name)
        delete_studies(job.name, workspace)
        sizes = own_entries(workspace, job, dry_run=False)
        for path_of in (workspace.model, workspace.log, workspace.transcript, workspace.report):
            place(workspace.stored(path_of(job.name))).delete()
            place(path_of(job.name)).delete()
        place(JobRecord.path(workspace, job.name)).delete()
    return sizes


def _keys_of(jobs: list[StoredJob]) -> set[str]:
    for job in jobs:
        if job.status == "damaged":
            raise UserError(
                f"The record of {job.name} is damaged, so its cached stages are unknown. Run it again, or remove it."
            )
    return {key for job in jobs for key in job.keys}


def _stored_job(workspace: Workspace, name: str) -> StoredJob:
    path = workspace.stored(workspace.report(name)) / RESULTS
    results = stored_results(path.parent)
    keys, written = set(results.stages if results else []), stamps_of([path])[0].modified_ns / 1e9
    with suppress(DamagedFile):
        record = JobRecord.read(workspace, name)
        if record:
            killed = record.status == "running" and not is_running(workspace, name)
            return StoredJob(name, "killed" if killed else record.status, record.started, results, keys | record.keys)
        if results:
            return StoredJob(name, "finished", written, results, keys)
    return StoredJob(name, "damaged", written, results, keys)
