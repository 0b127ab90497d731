"""A job's records: a parent run, and a child for each row, trial and seed, with its folds beneath it.

Writing one twice changes nothing. Every write goes through the outbox, whose one thread alone touches the client
and what is known of the runs.
"""

import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from novelcap.cache.keys import digest
from novelcap.errors import InfrastructureError, cause_of
from novelcap.evaluation.job_results import JobResults
from novelcap.evaluation.run_result import RunResult
from novelcap.storage.workspace import Workspace
from novelcap.tracking import names, records, views
from novelcap.tracking.client import FORMAT, open_store, search, tracking_uri
from novelcap.tracking.outbox import Outbox

ModelWriter = Callable[[Path], Path]  # saves an MLflow model at a path, and is called only if the run lacks it

_STATUS = {"finished": "FINISHED", "failed": "FAILED", "pruned": "KILLED"}
# A run's state is a digest of all that it was given, or this if the job's next run has to write it again.
_STATE, _INCOMPLETE = "novelcap.state", "incomplete"
# Seconds that an absent server is waited for once the work is done, and when the job is stopped.
_WAIT_AT_END, _WAIT_AT_EXIT = 600, 10


class Tracker:
    """Open it while holding the job's lock. Leaving its block closes whatever runs are still open."""

    def __init__(self, workspace: Workspace, job: records.TrackedJob, say: Callable[[str], None]) -> None:
        self.workspace, self.job = workspace, job
        self.client, self.experiment = open_store(workspace)
        self._ids: dict[str, str] = {}  # by key. The rest is by id
        self._states: dict[str, str | None] = {}
        self._open: dict[str, RunResult] = {}
        self._running_since: dict[str, float] = {}
        self._epochs: dict[str, int] = {}  # how many are known to be logged
        self._links: dict[str, str] = {}
        self._gave_up = False
        self._earlier = search(self.client, self.experiment, _job_tags(workspace, job.name))
        for run in self._earlier:
            self._ids[run.data.tags["novelcap.key"]] = run.info.run_id
            if run.info.status == "RUNNING":  # this process holds the job's lock, so that one was killed
                self._end(run.info.run_id, "KILLED")
            else:
                self._states[run.info.run_id] = run.data.tags.get(_STATE)
        self.parent = self._find_or_create(job.key, job.name, {"kind": "job", "mlflow.note.content": job.description})
        self._start(self.parent)
        ping = partial(self.client.get_experiment, self.experiment)
        self._outbox = Outbox(None if tracking_uri(workspace).startswith("sqlite") else ping, say)

    def __enter__(self) -> "Tracker":
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        status = "KILLED" if isinstance(error, KeyboardInterrupt | SystemExit) else "FAILED"
        try:
            self._outbox.send(lambda: self._close_open_runs(status))
            self._outbox.drain(_WAIT_AT_EXIT)
        finally:
            self._outbox.close()

    def begin(self, run: RunResult) -> None:
        """Creates the run, and follows its curves if it has yet to end."""
        self._outbox.send(lambda: self._begin(run))

    def log_curves(self) -> None:
        self._outbox.send(self._log_curves)

    def record(self, run: RunResult) -> None:
        """Ends the run, with its scores and its files."""
        self._outbox.send(lambda: self._store_scores(run))

    def with_run_ids(self, runs: Sequence[RunResult]) -> list[RunResult]:
        """Waits for the records so far, and gives each run its id if it has one by then."""
        self._gave_up = not self._outbox.drain(_WAIT_AT_END)
        return [self._with_id(run, self.parent) for run in runs]

    def finish(self, results: JobResults, report: Sequence[Path], model: ModelWriter | None) -> dict[str, str]:
        """Stores the `report`'s files and folders and the model with the parent run. Returns the views' links."""
        if not self._gave_up:
            self._outbox.send(lambda: self._unmark_others(results))
            if self._states.get(self.parent) != results.state:
                # One delivery each, so that a server that refuses a large file still gets the rest.
                self._outbox.send(lambda: records.write_job(self.client, self.parent, self.job, results.best))
                self._outbox.send(lambda: records.write_headlines(self.client, results))
                for path in report:
                    self._outbox.send(partial(records.write_report_file, self.client, self.parent, path))
                if model:
                    self._outbox.send(lambda: self._store_model(model))
            self._outbox.send(lambda: self._links.update(views.save_views(self.client, self.experiment, results)))
            self._outbox.send(lambda: self._close_job(results))
        kept = f"The results are in {self.workspace.stored(self.workspace.report(self.job.name))}, but MLflow"
        if self._gave_up or not self._outbox.drain(_WAIT_AT_END):
            raise InfrastructureError(
                f"{kept} has been away for {_WAIT_AT_END / 60:g} minutes and lacks some records. Bring it back."
            )
        failures = self._outbox.failures
        if failures:
            raise InfrastructureError(
                f"{kept} did not take {len(failures)} of its records. The first failed with: {cause_of(failures[0])}"
            ) from failures[0]
        return self._links

    def _with_id(self, run: RunResult, parent: str | None) -> RunResult:
        run_id = self._ids.get(digest([parent, run.key]))
        return replace(run, run_id=run_id, folds=[self._with_id(fold, run_id) for fold in run.folds])

    def _begin(self, run: RunResult) -> dict[str, RunResult]:
        """Returns the run's folds and then the run itself, by id."""
        run_id = self._begin_under(self.parent, run)
        return {self._begin_under(run_id, fold): fold for fold in run.folds} | {run_id: run}

    def _begin_under(self, parent: str, run: RunResult) -> str:
        tags = records.first_tags(run) | {"mlflow.parentRunId": parent}
        run_id = self._find_or_create(digest([parent, run.key]), names.run_name(run), tags)
        if not self._states.get(run_id) and run_id not in self._open:
            self._start(run_id)
            records.write(self.client, run_id, params=run.params)
            self._open[run_id] = run
        return run_id

    def _log_curves(self) -> None:
        for run_id, run in self._open.items():
            self._log_curve(run_id, run)

    def _log_curve(self, run_id: str, run: RunResult) -> None:
        history = run.history()
        if len(history) > self._epochs.get(run_id, 0):
            records.write_epochs(self.client, run_id, history)
            self._epochs[run_id] = len(history)

    def _store_scores(self, run: RunResult) -> None:
        for run_id, part in self._begin(run).items():
            tags, metrics = records.final_tags(part), records.final_metrics(part)
            seconds = 0.0 if part.is_reference else part.cost.seconds
            state = digest([FORMAT, tags, metrics, seconds])
            if self._states.get(run_id) == state:
                continue
            self._log_curve(run_id, part)
            records.write(self.client, run_id, metrics=metrics, tags=tags | {_STATE: _INCOMPLETE})
            # Runs wait for each other and for shared stages, or come from the cache. So the clock is a last resort.
            self._end(run_id, _STATUS[part.status], seconds if part.status == "finished" else None)
            self._open.pop(run_id, None)
            self._states[run_id] = state
            # On their own, so that a server that refuses uploads has the scores all the same.
            self._outbox.send(partial(self._store_files, run_id, part, state))

    def _store_files(self, run_id: str, run: RunResult, state: str) -> None:
        if run.splits:
            records.write_outputs(self.client, run_id, run, self.job)
        # Last, so that a kill before this point has the next run write it all again.
        self.client.set_tag(run_id, _STATE, state)

    def _unmark_others(self, results: JobResults) -> None:
        """Runs that only an earlier report had, such as trials beyond a lowered limit, lose their marks."""
        unmarked = dict.fromkeys(("in_report", "in_table", "selected", "best"), False)
        reported = {run.run_id for run in results.runs}
        for run in self._earlier:
            is_child = run.data.tags.get("mlflow.parentRunId") == self.parent
            if is_child and run.info.run_id not in reported and run.data.tags.get("in_report") != "false":
                records.write(self.client, run.info.run_id, tags=unmarked | {_STATE: _INCOMPLETE})

    def _store_model(self, model: ModelWriter) -> None:
        with tempfile.TemporaryDirectory(dir=self.workspace.local, prefix=".model-") as scratch:
            self.client.log_artifacts(self.parent, str(model(Path(scratch) / "model")), "model")

    def _close_job(self, results: JobResults) -> None:
        refused = bool(self._outbox.failures)
        tags = {_STATE: _INCOMPLETE if refused else results.state, "novelcap.finished": time.time()}
        records.write(self.client, self.parent, tags=tags)
        self._end(self.parent, "FAILED" if refused or results.failures else "FINISHED")

    def _close_open_runs(self, status: str) -> None:
        for run_id in list(self._running_since):
            self._end(run_id, status)

    def _start(self, run_id: str) -> None:
        self.client.update_run(run_id, status="RUNNING")
        self._running_since[run_id] = time.monotonic()

    def _end(self, run_id: str, status: str, seconds: float | None = None) -> None:
        """Sets the end so that MLflow's Duration is `seconds`, or else the sum of the times for which the run ran."""
        info, now = self.client.get_run(run_id).info, time.monotonic()
        if seconds is None:
            end = (info.end_time or info.start_time) + 1000 * (now - self._running_since.get(run_id, now))
        else:
            end = info.start_time + 1000 * seconds
        self.client.set_terminated(run_id, status, round(end))
        self._running_since.pop(run_id, None)

    def _find_or_create(self, key: str, name: str, tags: dict[str, str]) -> str:
        if key not in self._ids:
            identity = _job_tags(self.workspace, self.job.name) | {"novelcap.key": key}
            created = search(self.client, self.experiment, identity)  # by an attempt whose answer was lost
            tags = tags | identity | {"novelcap.format": FORMAT, "protocol": self.job.protocol}
            run = created[0] if created else self.client.create_run(self.experiment, tags=tags, run_name=name)
            self._ids[key] = run.info.run_id
        return self._ids[key]


def delete_runs(workspace: Workspace, job: str) -> None:
    """Marks them as deleted, which MLflow's UI can undo until `mlflow gc`."""
    client, experiment = open_store(workspace)
    for run in search(client, experiment, _job_tags(workspace, job)):
        if run.data.tags["kind"] == "job":
            views.remove_views(client, run)
        client.delete_run(run.info.run_id)


def _job_tags(workspace: Workspace, job: str) -> dict[str, str]:
    return {"novelcap.workspace": workspace.id, "job": job}
