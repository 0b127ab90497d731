"""A job's records: a parent run, and a child for each row, trial and seed. Writing one twice changes nothing.

Every write goes through the outbox, whose one thread alone touches the client and what is known of the runs.
"""

import json
import logging
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from types import TracebackType
from urllib.parse import quote

from novelcap.cache.keys import digest
from novelcap.config import dotted
from novelcap.driver.prepare import Prepared
from novelcap.driver.results_file import provenance, resolved_job
from novelcap.driver.runs import Run
from novelcap.errors import InfrastructureError
from novelcap.reports.folder import EARLIER
from novelcap.storage.workspace import Workspace
from novelcap.tracking import records
from novelcap.tracking.client import FORMAT, open_store, search, tracking_uri, ui_address
from novelcap.tracking.outbox import Outbox

_STATUS = {"finished": "FINISHED", "failed": "FAILED", "pruned": "KILLED"}
# Seconds that an absent server is waited for once the work is done, and when the job is stopped.
WAIT_AT_END, _WAIT_AT_EXIT = 600, 10


class Tracker:
    def __init__(self, workspace: Workspace, prepared: Prepared, say: Callable[[str], None]) -> None:
        self.workspace, self.prepared, self.job = workspace, prepared, prepared.job
        self.client, self.experiment = open_store(workspace)
        self._open: dict[str, Run] = {}
        self._epochs: dict[str, int] = {}  # how many of each run's epochs are known to be logged
        self._unanswered: set[str] = set()  # runs that the server may have created without saying so
        job = {"novelcap.workspace": workspace.id, "job": self.job.name}
        self._tags = job | {"novelcap.format": FORMAT, "protocol": prepared.planner.dataset.protocol}
        earlier = search(self.client, self.experiment, job)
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
        self.parent = self._find_or_create(prepared.key, self.job.name, about)
        self.client.update_run(self.parent, status="RUNNING")
        self._outbox = Outbox(not tracking_uri(workspace).startswith("sqlite"), say)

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
        except Exception:
            logging.getLogger(__name__).exception("Could not close the job's MLflow runs")
        finally:
            self._outbox.close()

    def begin(self, run: Run) -> None:
        """Follows the run's curves if it has yet to end."""
        self._outbox.send(lambda: self._begin(run))

    def log_curves(self) -> None:
        self._outbox.send(self._log_curves)

    def record(self, run: Run) -> None:
        as_now = replace(run, scores=dict(run.scores))
        self._outbox.send(lambda: self._record(as_now))

    def settle(self, runs: Sequence[Run]) -> None:
        """Waits for the records so far, and gives each run its id if it has one by then."""
        self._gave_up = not self._outbox.drain(WAIT_AT_END)
        for run in runs:
            run.run_id = self._ids.get(self._key(run))

    def finish(self, runs: Sequence[Run], report: Path, model: Path | None, state: str) -> None:
        if not self._gave_up:
            self._outbox.send(lambda: self._finish(runs, report, model, state))
        if self._gave_up or not self._outbox.drain(WAIT_AT_END):
            raise InfrastructureError(
                f"The results are in {self.workspace.stored(report)}, but MLflow has been away for "
                f"{WAIT_AT_END / 60:g} minutes and lacks some records. Bring it back."
            )

    def link(self, runs: Sequence[Run]) -> str:
        """Opens the table's rows side by side; for a lone sweep, its trials."""
        rows = [run for run in runs if run.in_table]
        shown = rows if len({run.row for run in rows}) > 1 else [run for run in runs if run.scores][:30]
        base = ui_address(self.workspace)
        if len(shown) < 2:
            return f"{base}/#/experiments/{self.experiment}/runs/{self.parent}"
        ids, experiments = (
            quote(json.dumps(each, separators=(",", ":")), safe=",")
            for each in ([run.run_id for run in shown], [self.experiment])
        )
        return f"{base}/#/compare-runs?runs={ids}&experiments={experiments}"

    def _key(self, run: Run) -> str:
        return digest([self.parent, run.key])

    def _begin(self, run: Run) -> str:
        tags = {"mlflow.parentRunId": self.parent, "kind": "row" if run.trial is None else "trial", "row": run.row}
        tags |= {"model": run.plan.job.model.kind, "seed": str(run.plan.seed)}
        tags |= {} if run.trial is None else {"trial": str(run.trial)}
        run_id = self._find_or_create(self._key(run), run.title, tags)
        if not self._states.get(run_id) and run_id not in self._open:
            self.client.update_run(run_id, status="RUNNING")
            records.write(self.client, run_id, params=run.params)
            self._open[run_id] = run
        return run_id

    def _log_curves(self) -> None:
        for run_id, run in self._open.items():
            self._log_curve(run_id, run)

    def _log_curve(self, run_id: str, run: Run) -> None:
        if len(history := run.plan.captioner.history()) > self._epochs.get(run_id, 0):
            records.write_epochs(self.client, run_id, history)
            self._epochs[run_id] = len(history)

    def _record(self, run: Run) -> None:
        run_id, scores = self._begin(run), {split: stage.metadata for split, stage in run.scores.items()}
        state = digest([run.status, run.error, run.selected, run.best, run.in_table, scores])
        if self._states.get(run_id) == state:
            return
        self._log_curve(run_id, run)
        departures = [reason for split in run.scores or ["val"] for reason in run.departures(split)]
        tags = {name: getattr(run, name) for name in ("status", "selected", "best", "in_table")}
        tags |= {"comparable": not departures, "error": run.error or ""}
        records.write(self.client, run_id, metrics=records.final_metrics(run), tags=tags)
        if run.scores:
            records.write_outputs(self.client, run_id, run)
        self.client.set_terminated(run_id, _STATUS[run.status])
        # Last, so that a kill before this point has the next run write it all again.
        records.write(self.client, run_id, tags={"novelcap.state": state})
        self._states[run_id] = state
        self._open.pop(run_id, None)

    def _finish(self, runs: Sequence[Run], report: Path, model: Path | None, state: str) -> None:
        if self._states.get(self.parent) != state:
            settings, dataset = dotted.flatten(resolved_job(self.prepared.file)), self.prepared.planner.dataset
            # Params cannot change, and these may when the same job goes further.
            fixed = self.prepared.fixed[0] if self.prepared.fixed else Run("", "", self.prepared.plans[0])
            shared = {path: value for path, value in fixed.params.items() if settings.get(path) == value}
            varying = {
                f"limits.{path}": value
                for path, value in settings.items()
                if path.startswith(("sweep.", "evaluate.")) and value
            }
            versions = {f"version.{name}": value for name, value in provenance(dataset).items()}
            best = next((run for run in runs if run.best), None)
            chosen = {"best_run": best.run_id, "best_model": best.title} if best else {}
            metrics = records.final_metrics(best) if best else {}
            records.write(self.client, self.parent, shared, metrics, varying | versions | chosen)
            records.write_datasets(self.client, self.parent, dataset, ["train", "val", "test"])
            for path in report.iterdir():
                if path.is_file():
                    self.client.log_artifact(self.parent, str(path), "report")
                elif path.name != EARLIER:
                    self.client.log_artifacts(self.parent, str(path), f"report/{path.name}")
            if model:
                from novelcap.inference.pyfunc import save_pyfunc

                with tempfile.TemporaryDirectory(dir=self.workspace.local, prefix=".model-") as scratch:
                    self.client.log_artifacts(self.parent, str(save_pyfunc(model, Path(scratch) / "model")), "model")
        records.write(self.client, self.parent, tags={"novelcap.state": state, "novelcap.finished": time.time()})
        self.client.set_terminated(self.parent, "FAILED" if any(run.status == "failed" for run in runs) else "FINISHED")
        self._finished = True

    def _find_or_create(self, key: str, name: str, tags: dict[str, str]) -> str:
        if key not in self._ids:
            found = search(self.client, self.experiment, {"novelcap.key": key}) if key in self._unanswered else []
            self._unanswered.add(key)
            tags = self._tags | tags | {"novelcap.key": key}
            run = found[0] if found else self.client.create_run(self.experiment, tags=tags, run_name=name)
            self._ids[key] = run.info.run_id
        return self._ids[key]
