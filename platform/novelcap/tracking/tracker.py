"""A job's records: a parent run, and a child for each row, trial and seed, with its folds beneath it.

Writing one twice changes nothing. Every write goes through the outbox, whose one thread alone touches the client
and what is known of the runs.
"""

import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import TracebackType
from typing import Any

from novelcap.cache.keys import digest
from novelcap.errors import InfrastructureError, cause_of
from novelcap.evaluation.headings import headline_metrics
from novelcap.evaluation.run_result import RunResult
from novelcap.storage.workspace import Workspace
from novelcap.tracking import records, views
from novelcap.tracking.client import FORMAT, open_store, search, tracking_uri
from novelcap.tracking.outbox import Outbox

ModelWriter = Callable[[Path], Path]  # saves an MLflow model at a path, and is called only if the run lacks it

_STATUS = {"finished": "FINISHED", "failed": "FAILED", "pruned": "KILLED"}
_INCOMPLETE = "incomplete"  # the state of a run that has ended, and that the job's next run has to write again
# Seconds that an absent server is waited for once the work is done, and when the job is stopped.
WAIT_AT_END, _WAIT_AT_EXIT = 600, 10


class Tracker:
    """Open it while holding the job's lock. Leaving its block closes whatever runs are still open."""

    def __init__(self, workspace: Workspace, job: records.TrackedJob, say: Callable[[str], None]) -> None:
        self.workspace, self.job = workspace, job
        self.client, self.experiment = open_store(workspace)
        self._open: dict[str, RunResult] = {}
        self._epochs: dict[str, int] = {}  # how many of each run's epochs are known to be logged
        self._unanswered: set[str] = set()  # runs that the server may have created without saying so
        self._recorded: set[str] = set()  # runs whose scores are written, and whose files are to follow
        self._links: dict[str, str] = {}
        self._tags = _job_tags(workspace, job.name) | {"novelcap.format": FORMAT, "protocol": job.protocol}
        earlier = search(self.client, self.experiment, _job_tags(workspace, job.name))
        # This process holds the job's lock, so whatever still counts as running was killed.
        for run in earlier:
            if run.info.status == "RUNNING":
                self.client.set_terminated(run.info.run_id, "KILLED")
        self._ids: dict[str, str] = {run.data.tags["novelcap.key"]: run.info.run_id for run in earlier}
        self._states = {
            run.info.run_id: run.data.tags.get("novelcap.state") for run in earlier if run.info.status != "RUNNING"
        }
        self._finished = self._gave_up = False
        about = {"kind": "job", "mlflow.note.content": self.job.description}
        self.parent = self._find_or_create(job.key, self.job.name, about)
        self.client.update_run(self.parent, status="RUNNING")
        # An extended sweep keeps its parent run, and so does one that is cut back to its first trials.
        self._earlier_children = {
            run.info.run_id
            for run in earlier
            if run.data.tags.get("mlflow.parentRunId") == self.parent and run.data.tags.get("in_report") != "false"
        }
        ping = partial(self.client.get_experiment, self.experiment)
        self._outbox = Outbox(None if tracking_uri(workspace).startswith("sqlite") else ping, say)

    def __enter__(self) -> "Tracker":
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        status = "KILLED" if isinstance(error, KeyboardInterrupt | SystemExit) else "FAILED"

        def close_runs() -> None:
            for run_id in [*self._open, *([] if self._finished else [self.parent])]:
                self.client.set_terminated(run_id, status)

        try:
            self._outbox.send(close_runs)
            self._outbox.drain(_WAIT_AT_EXIT)
        finally:
            self._outbox.close()

    def begin(self, run: RunResult) -> None:
        """Follows the run's curves if it has yet to end."""
        self._outbox.send(lambda: self._begin(run, self.parent))

    def log_curves(self) -> None:
        self._outbox.send(self._log_curves)

    def record(self, run: RunResult) -> None:
        self._outbox.send(lambda: self._record(run, self.parent))
        self._outbox.send(lambda: self._store_outputs(run, self.parent))

    def with_run_ids(self, runs: Sequence[RunResult]) -> list[RunResult]:
        """Waits for the records so far, and gives each run its id if it has one by then."""
        self._gave_up = not self._outbox.drain(WAIT_AT_END)
        return [self._with_id(run, self.parent) for run in runs]

    def finish(
        self, runs: Sequence[RunResult], results: Mapping[str, Any], report: Sequence[Path], model: ModelWriter | None
    ) -> dict[str, str]:
        """Stores the `report`'s files and folders and the model with the parent run. Returns the views' links."""
        if not self._gave_up:
            self._outbox.send(lambda: self._unmark_others(runs))
            if self._states.get(self.parent) != results["state"]:
                # One delivery each, so that a server that refuses a large file still gets the rest.
                self._outbox.send(lambda: self._describe_job(runs))
                for path in report:
                    self._outbox.send(partial(self._store_in_report, path))
                if model:
                    self._outbox.send(lambda: self._store_model(model))
            self._outbox.send(lambda: self._store_views(results))
            self._outbox.send(lambda: self._close_job(runs, results["state"]))
        kept = f"The results are in {self.workspace.stored(self.workspace.report(self.job.name))}, but MLflow"
        if self._gave_up or not self._outbox.drain(WAIT_AT_END):
            raise InfrastructureError(
                f"{kept} has been away for {WAIT_AT_END / 60:g} minutes and lacks some records. Bring it back."
            )
        if failures := self._outbox.failures:
            raise InfrastructureError(
                f"{kept} did not take {len(failures)} of its records. The first failed with: {cause_of(failures[0])}"
            ) from failures[0]
        return self._links

    def _with_id(self, run: RunResult, parent: str) -> RunResult:
        run_id = self._ids.get(digest([parent, run.key]))
        return replace(run, run_id=run_id, folds=[self._with_id(fold, run_id or "") for fold in run.folds])

    def _begin(self, run: RunResult, parent: str) -> str:
        kind = "fold" if run.fold else "row" if run.trial is None else "trial"
        tags = {"mlflow.parentRunId": parent, "kind": kind, "row": run.row}
        tags |= {"model": run.model, "seed": str(run.seed), "track": run.track}
        tags |= {name: str(number) for name in ("trial", "fold") if (number := getattr(run, name)) is not None}
        run_id = self._find_or_create(digest([parent, run.key]), run.title, tags)
        if not self._states.get(run_id) and run_id not in self._open:
            self.client.update_run(run_id, status="RUNNING")
            records.write(self.client, run_id, params=run.params)
            self._open[run_id] = run
        for fold in run.folds:
            self._begin(fold, run_id)
        return run_id

    def _log_curves(self) -> None:
        for run_id, run in self._open.items():
            self._log_curve(run_id, run)

    def _log_curve(self, run_id: str, run: RunResult) -> None:
        if len(history := run.history()) > self._epochs.get(run_id, 0):
            records.write_epochs(self.client, run_id, history)
            self._epochs[run_id] = len(history)

    def _record(self, run: RunResult, parent: str) -> None:
        run_id = self._begin(run, parent)
        for fold in run.folds:
            self._record(fold, run_id)
        tags, metrics = _final_tags(run), records.final_metrics(run)
        if self._states.get(run_id) == digest([tags, metrics]):
            return
        self._log_curve(run_id, run)
        self._states[run_id] = _INCOMPLETE
        records.write(self.client, run_id, metrics=metrics, tags=tags | {"novelcap.state": _INCOMPLETE})
        self.client.set_terminated(run_id, _STATUS[run.status])
        self._open.pop(run_id, None)
        self._recorded.add(run_id)

    def _store_outputs(self, run: RunResult, parent: str) -> None:
        """A run's files follow its scores, which a server that refuses uploads then has all the same."""
        run_id = self._ids.get(digest([parent, run.key]), "")
        for fold in run.folds:
            self._store_outputs(fold, run_id)
        if run_id not in self._recorded:
            return
        if run.splits:
            records.write_outputs(self.client, run_id, run, self.job)
        # Last, so that a kill before this point has the next run write it all again.
        state = digest([_final_tags(run), records.final_metrics(run)])
        records.write(self.client, run_id, tags={"novelcap.state": state})
        self._states[run_id] = state
        self._recorded.remove(run_id)

    def _unmark_others(self, runs: Sequence[RunResult]) -> None:
        """Runs that an earlier report had, and this one has not, keep their scores and lose their marks."""
        unmarked = dict.fromkeys(("in_report", "in_table", "selected", "best"), False)
        for run_id in self._earlier_children - {run.run_id for run in runs}:
            records.write(self.client, run_id, tags=unmarked | {"novelcap.state": _INCOMPLETE})

    def _describe_job(self, runs: Sequence[RunResult]) -> None:
        best = next((run for run in runs if run.best), None)
        chosen = {"best_run": best.run_id, "best_model": best.title} if best else {}
        # Under cross-validation the saved model is the first fold's, whose own test images had no part in the choice.
        metrics = records.final_metrics(next(iter(best.folds), best)) if best else {}
        records.write(self.client, self.parent, self.job.params, metrics, self.job.tags | chosen)
        records.write_datasets(self.client, self.parent, self.job, list(self.job.digests))

    def _store_in_report(self, path: Path) -> None:
        if path.is_file():
            self.client.log_artifact(self.parent, str(path), "report")
        else:
            self.client.log_artifacts(self.parent, str(path), f"report/{path.name}")

    def _store_model(self, model: ModelWriter) -> None:
        with tempfile.TemporaryDirectory(dir=self.workspace.local, prefix=".model-") as scratch:
            self.client.log_artifacts(self.parent, str(model(Path(scratch) / "model")), "model")

    def _store_views(self, results: Mapping[str, Any]) -> None:
        self._links = views.save_views(self.client, self.experiment, results, headline_metrics(results, brief=True))

    def _close_job(self, runs: Sequence[RunResult], state: str) -> None:
        refused = bool(self._outbox.failures)
        tags = {"novelcap.state": _INCOMPLETE if refused else state, "novelcap.finished": time.time()}
        records.write(self.client, self.parent, tags=tags)
        failed = refused or any(run.status == "failed" for run in runs)
        self.client.set_terminated(self.parent, "FAILED" if failed else "FINISHED")
        self._finished = True

    def _find_or_create(self, key: str, name: str, tags: dict[str, str]) -> str:
        if key not in self._ids:
            found = search(self.client, self.experiment, {"novelcap.key": key}) if key in self._unanswered else []
            self._unanswered.add(key)
            tags = self._tags | tags | {"novelcap.key": key}
            run = found[0] if found else self.client.create_run(self.experiment, tags=tags, run_name=name)
            self._ids[key] = run.info.run_id
        return self._ids[key]


def delete_runs(workspace: Workspace, job: str) -> None:
    """Marks them as deleted, which MLflow's UI can undo until `mlflow gc`."""
    client, experiment = open_store(workspace)
    for run in search(client, experiment, _job_tags(workspace, job)):
        if run.data.tags["kind"] == "job":
            views.remove_views(client, run)
        client.delete_run(run.info.run_id)


def _final_tags(run: RunResult) -> dict[str, Any]:
    marks = {name: getattr(run, name) for name in ("status", "selected", "best", "in_table", "comparable", "track")}
    return marks | {"error": run.error or "", "in_report": True}


def _job_tags(workspace: Workspace, job: str) -> dict[str, str]:
    return {"novelcap.workspace": workspace.id, "job": job}
