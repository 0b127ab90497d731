"""A running job's bookkeeping: every run is noted in the job's record and in MLflow as it begins and ends."""

import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass

from novelcap.cache.job_record import JobRecord
from novelcap.driver.prepare import Prepared
from novelcap.driver.runs import result_of
from novelcap.inference.card import CARD
from novelcap.planning.runs import Run
from novelcap.progress.job_log import job_log
from novelcap.progress.monitor import Monitor
from novelcap.storage.files import DamagedFile
from novelcap.storage.locks import Busy
from novelcap.storage.workspace import Workspace
from novelcap.tracking.tracker import Tracker


@dataclass(frozen=True)
class JobSession:
    """The parts that a running job's rows and sweeps share."""

    workspace: Workspace
    prepared: Prepared
    monitor: Monitor
    tracker: Tracker
    record: JobRecord

    def begin(self, runs: Sequence[Run]) -> None:
        for run in runs:
            self.record.will_compute(run.row, self.prepared.planner.keys_of([run.plan]))
            self.tracker.begin(result_of(run))
        self.record.write(self.workspace)

    def end(self, runs: Sequence[Run]) -> None:
        for run in runs:
            self.tracker.record(result_of(run))


@contextmanager
def job_session(workspace: Workspace, prepared: Prepared) -> Iterator[JobSession]:
    """Takes the job's lock. However the block ends, the record and MLflow say so."""
    name = prepared.job.name
    with ExitStack() as stack:
        monitor = stack.enter_context(Monitor(stack.enter_context(job_log(workspace, name))))
        try:
            stack.enter_context(workspace.job_lock(name, wait=False))
        except Busy:
            monitor.say(f"Waiting for another run of {name} in this workspace to end")
            stack.enter_context(workspace.job_lock(name))
        stack.enter_context(monitor.transcribed(workspace, name))
        record = stack.enter_context(_recorded(workspace, prepared))
        tracker = stack.enter_context(Tracker(workspace, prepared.tracked_job(), monitor.say))
        monitor.on_tick = tracker.log_curves
        yield JobSession(workspace, prepared, monitor, tracker, record)


@contextmanager
def _recorded(workspace: Workspace, prepared: Prepared) -> Iterator[JobRecord]:
    name = prepared.job.name
    # The first release saved a model and no record.
    record = JobRecord(name, rows_known=not (workspace.stored(workspace.model(name)) / CARD).exists())
    with suppress(DamagedFile):
        earlier = JobRecord.read(workspace, name)
        if earlier:
            record.rows, record.unfinished, record.rows_known = earlier.rows, earlier.unfinished, earlier.rows_known
    for run in prepared.fixed:
        record.will_compute(run.row, prepared.planner.keys_of([run.plan]))
    for sweep in prepared.sweeps:
        record.will_compute(sweep.row, prepared.planner.keys_of([plan for plans in sweep.probes for plan in plans]))
    record.write(workspace)
    try:
        yield record
    except BaseException as error:
        record.status = "failed" if isinstance(error, Exception) else "stopped"
        raise
    finally:
        record.ended = time.time()
        with suppress(OSError):  # the job's own error matters more, and a full disk is the likeliest
            record.write(workspace)
